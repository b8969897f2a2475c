/** The broker's replies, derived from its OpenAPI description by `npm run types`. */
import type { components } from "./openapi";

type Schemas = components["schemas"];

type Filled<T, Always> = T extends (infer Item)[]
  ? Filled<Item, Always>[]
  : T extends object
    ? { [K in keyof T as K extends Present<T, Always> ? K : never]-?: Filled<T[K], Always> } & {
        [K in keyof T as K extends Present<T, Always> ? never : K]: Filled<T[K], Always>;
      }
    : T;

type Present<T, Always> = {
  [K in keyof T]-?: K extends Always ? K : NonNullable<T[K]> extends number | boolean | unknown[] ? K : never;
}[keyof T];

/** A reply always has its lists, numbers and booleans. `Always` names the strings that are never empty. */
export type Reply<Name extends keyof Schemas, Always extends string = never> = Filled<Schemas[Name], Always>;

export type Activity = Reply<"Activity", "since" | "total" | "counts" | "agent_type" | "start">;
export type ActivityCounts = Reply<"ActivityCounts">;
export type Agent = Reply<"Agent", "agent_type" | "status" | "skill_id">;
export type Approval = Reply<"Approval", "approval_id" | "kind" | "state" | "created_at">;
export type AuditEvent = Reply<"AuditEvent", "subject" | "kind" | "created_at">;
export type AuditRecord = Reply<"AuditRecord", "task_id" | "state" | "created_at">;
export type Caller = Reply<"Caller", "principal" | "tenant">;
export type Context = Reply<"Context", "context_id">;
export type ContextVersion = Reply<"ContextVersion">;
export type ErrorInfo = Reply<"Error">;
export type Flow = Reply<"Flow", "flow_id" | "published_at" | "published_by">;
export type FlowProblem = Reply<"FlowProblem", "code" | "message">;
export type Freeze = Reply<"FreezeState", "target">;
export type LogCheck = Reply<"VerifyLogResponse">;
export type NodeTrace = Reply<"NodeTrace", "node_id" | "state">;
export type Part = Reply<"Part">;
export type Replay = Reply<"ReplayFlowResponse", "run_id" | "state" | "before" | "after">;
export type Run = Reply<"Run", "run_id" | "flow_id" | "state" | "node_id" | "created_at" | "updated_at">;
export type RunExplanation = Reply<"RunExplanation", "state" | "node_id" | "reason" | "message">;
export type Schema = Reply<"Schema", "schema_id" | "type">;
export type SchemaComparison = Reply<"CompareSchemasResponse", "backward" | "forward">;
export type Simulation = Reply<"Simulation", "state" | "node_id">;
export type Task = Reply<"Task", "task_id" | "state" | "agent_type" | "created_at" | "updated_at">;
export type TaskEvent = Reply<"TaskEvent", "task_id" | "kind" | "state" | "node_id" | "created_at">;
export type Tool = Reply<"Tool", "name">;
export type Usage = Reply<"Usage">;
