"""The command. Its checks import much of the broker, so the other commands must not wait for them."""

from typing import Annotated

import msgspec
from typer import Option

from waypost_broker.cli.doctor.findings import Finding
from waypost_broker.cli.printing import Printer, print_json, print_words
from waypost_broker.cli.remote import ConfigFile, DatabaseUrl, Options, add_command, group
from waypost_broker.cli.wording import counted

commands = group("")


async def doctor(
    options: Options,
    out: Printer,
    config: ConfigFile = None,
    database_url: DatabaseUrl = None,
    port: Annotated[int | None, Option(help="The HTTP port, if `serve` was given one.")] = None,
    grpc_port: Annotated[int | None, Option(help="The gRPC port, if `serve` was given one.")] = None,
) -> bool:
    """Look for what is wrong, and say how to mend it. Changes nothing. Exits 1 if there is a problem."""
    from waypost_broker.cli.doctor.examination import examine

    flags = {"data_dir": options.data_dir, "database_url": database_url, "port": port, "grpc_port": grpc_port}
    findings = []
    async for finding in examine(options, config, flags):
        findings.append(finding)
        if not out.as_json:
            _print(finding)
    verdicts = [finding.verdict for finding in findings]
    if out.as_json:
        print_json(msgspec.json.encode({"findings": findings}))
    else:
        print("\n" + ", ".join(counted(verdicts.count(kind), kind) for kind in ("problem", "warning")) + ".")
    return "problem" not in verdicts


def _print(finding: Finding) -> None:
    print_words(f"{finding.verdict:<7}", f"{finding.check:<12}", finding.message)
    if finding.remedy:
        print_words(" " * 7, f"{'to do':>12}", finding.remedy)


add_command(commands, doctor, left_out=["dev_user"])
