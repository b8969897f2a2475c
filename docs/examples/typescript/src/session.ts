import { type BrokerFrame, ClientBatch, type Delivery, type SessionServiceClient } from "./gen/waypost/v1/session.js";
import { framePayload, type Key } from "./signing.js";

/**
 * Runs `work` for each delivery, up to `concurrency` at a time, and throws when the session ends or `work` does.
 * The signal that `work` gets is aborted if the broker recalls the attempt.
 */
export async function serve(
  client: SessionServiceClient,
  key: Key,
  concurrency: number,
  work: (task: Delivery, recalled: AbortSignal) => Promise<void>,
): Promise<never> {
  const stream = client.session();
  const running = new Map<string, AbortController>();
  let challenge: Buffer;
  let number = 0;
  let heartbeat: NodeJS.Timeout | undefined;
  let silence: NodeJS.Timeout | undefined;

  function send(batch: Partial<ClientBatch>): void {
    const body = Buffer.from(ClientBatch.encode(ClientBatch.create(batch)).finish());
    stream.write({ body, signature: key.sign(framePayload(challenge, ++number, body)) });
  }

  function askFor(agentType: string, credit: number): void {
    send({ workers: [{ agentType, credit, drain: false }] });
  }

  async function run(task: Delivery): Promise<void> {
    const attempt = `${task.taskId}/${task.attempt}`;
    const controller = new AbortController();
    running.set(attempt, controller);
    await work(task, controller.signal);
    running.delete(attempt);
    askFor(task.agentType, 1);
  }

  try {
    for await (const frame of stream as AsyncIterable<BrokerFrame>) {
      silence?.refresh();
      if (frame.welcome) {
        const period = frame.welcome.heartbeatSeconds * 1000;
        challenge = frame.welcome.challenge;
        send({ hello: { keyId: key.id, token: "" } });
        heartbeat = setInterval(() => send({}), period / 2);
        silence = setTimeout(() => stream.cancel(), period * 3);
      }
      if (frame.principal) {
        console.error(`serving as ${frame.principal}`);
        askFor(frame.principal, concurrency);
      }
      for (const task of frame.deliveries) {
        send({ acknowledged: task.number });
        run(task).catch((error) => stream.destroy(error));
      }
      for (const recall of frame.recalls) running.get(`${recall.taskId}/${recall.attempt}`)?.abort();
    }
    throw new Error("the session ended");
  } finally {
    clearInterval(heartbeat);
    clearTimeout(silence);
    for (const controller of running.values()) controller.abort();
    stream.cancel();
  }
}
