// An agent that counts the words of a context's "text", and writes the count back as "words".
import { credentials } from "@grpc/grpc-js";
import { ContextServiceService as contexts, GetContextRequest, PatchContextRequest } from "./gen/waypost/v1/contexts.js";
import { type Delivery, SessionServiceClient } from "./gen/waypost/v1/session.js";
import { type DeepPartial, ReportTaskRequest, TaskServiceService as tasks } from "./gen/waypost/v1/tasks.js";
import { serve } from "./session.js";
import { call, Key, reason } from "./signing.js";

const { WAYPOST_KEY_FILE, WAYPOST_ADDRESS } = process.env;
if (!WAYPOST_KEY_FILE) throw new Error("set WAYPOST_KEY_FILE to the agent's private key");
const key = new Key(WAYPOST_KEY_FILE);
// For TLS, use credentials.createSsl().
const client = new SessionServiceClient(WAYPOST_ADDRESS || "127.0.0.1:50051", credentials.createInsecure());

const json = (value: unknown) => Buffer.from(JSON.stringify(value));

function report({ taskId, attempt }: Delivery, step: DeepPartial<ReportTaskRequest>) {
  return call(client, key, tasks.reportTask, ReportTaskRequest.create({ taskId, attempt, ...step }));
}

function progress(task: Delivery, text: string) {
  return report(task, { progress: { parts: [{ text }] } });
}

async function count(task: Delivery, recalled: AbortSignal): Promise<{ words: number; version: number }> {
  const { contextId } = task;
  let { input: data, contextVersion: version } = task;
  for (;;) {
    const text: unknown = JSON.parse(data.toString())?.text;
    if (!contextId || typeof text !== "string") throw new Error("the task needs a context with a text");
    await progress(task, `counting version ${version}`);
    const words = text.match(/\S+/g)?.length ?? 0;
    recalled.throwIfAborted();
    try {
      const request = PatchContextRequest.create({ contextId, version, patch: json({ words }) });
      const written = await call(client, key, contexts.patchContext, request);
      await progress(task, `wrote version ${written.version}`);
      return { words, version: written.version };
    } catch (error) {
      if (!["STALE_VERSION", "VERSION_CONFLICT"].includes(reason(error))) throw error;
    }
    // Someone else wrote first, so count what they wrote.
    ({ data, version } = await call(client, key, contexts.getContext, GetContextRequest.create({ contextId })));
  }
}

/** Ends the attempt with an output or a failure. */
async function work(task: Delivery, recalled: AbortSignal): Promise<void> {
  const end = await count(task, recalled).then(
    (output) => ({ complete: { output: json(output) } }),
    (error: Error) => ({ fail: { message: error.message } }),
  );
  // An attempt that is never ended would hold its task until the deadline. Ending the session frees it.
  await report(task, end).catch((error) => {
    if (reason(error) !== "LEASE_LOST") throw error;
  });
}

await serve(client, key, 4, work).catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
