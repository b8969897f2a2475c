/** One run, followed as it happens. */
import { onScopeDispose, shallowRef } from "vue";
import { get, route } from "@/api/http";
import { useLoad } from "@/api/loading";
import { useStream } from "@/api/streams";
import type { Flow, Run, RunExplanation, TaskEvent } from "@/api/types";
import { hasEnded } from "@/ui/states";
import { Progress } from "./progress";

const BATCH_MS = 40;
/** A worker that comes or goes changes what a run waits for, with no event of the run. */
const EXPLAIN_EVERY_MS = 3000;

export function useRun(runId: string) {
  const run = useLoad(() => get<Run>(route`/v1/runs/${runId}`));
  const flow = useLoad(
    async (of?: [string, number]) => of && get<Flow>(route`/v1/flows/${of[0]}`, { version: of[1] }),
    { source: (): [string, number] | undefined => run.value && [run.value.flow_id, run.value.flow_version] },
  );
  const explanation = useLoad(
    async () =>
      hasEnded(run.value?.state ?? "")
        ? undefined
        : get<RunExplanation>(route`/v1/runs/${runId}/explanation`),
    { everyMs: EXPLAIN_EVERY_MS },
  );

  const progress = new Progress();
  const shown = shallowRef({ progress });
  let [timer, state, number] = [0, "", 0];

  function show(): void {
    timer = 0;
    shown.value = { progress };
    if (state !== run.value?.state && number > (run.value?.last_event ?? 0)) void run.reload();
    void explanation.reload();
  }

  useStream<TaskEvent>(() => route`/v1/runs/${runId}/events`, {
    onEvent(event) {
      progress.apply(event);
      ({ state, number } = event);
      timer ||= setTimeout(show, BATCH_MS);
    },
  });
  onScopeDispose(() => clearTimeout(timer));
  return { run, flow, explanation, shown };
}
