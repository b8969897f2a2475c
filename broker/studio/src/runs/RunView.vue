<script setup lang="ts">
/** A run on its flow's canvas, with what holds it up beside it. */
import { ArrowLeft, Ban, RotateCw } from "@lucide/vue";
import { computed, ref, shallowRef, watchEffect } from "vue";
import { RouterLink, useRouter } from "vue-router";
import { hasRole } from "@/api/session";
import type { Run } from "@/api/types";
import FlowCanvas from "@/canvas/FlowCanvas.vue";
import { idOf, nodesOf, objectOf } from "@/flow/definition";
import type { Selection } from "@/flow/edits";
import { t } from "@/shell/language";
import { linkTo } from "@/shell/links";
import { mayOpen } from "@/shell/sections";
import JsonView from "@/ui/JsonView.vue";
import StateBadge from "@/ui/StateBadge.vue";
import { hasEnded } from "@/ui/states";
import TimeAgo from "@/ui/TimeAgo.vue";
import WhenLoaded from "@/ui/WhenLoaded.vue";
import ErrorNote from "./ErrorNote.vue";
import NodeOrders from "./NodeOrders.vue";
import OrderDialog, { type Order } from "./OrderDialog.vue";
import RoundDetails from "./RoundDetails.vue";
import RunTimeline from "./RunTimeline.vue";
import StartRunDialog from "./StartRunDialog.vue";
import { holdUps, lookOfWait } from "./waits";
import { useRun } from "./watching";

const props = defineProps<{ runId: string }>();
const router = useRouter();
const { run: loading, flow, explanation, shown } = useRun(props.runId);
const run = computed(() => loading.value);
const definition = computed(() => objectOf(flow.value?.definition));
const order = shallowRef<Order>();
const isStartingAgain = ref(false);

const chosen = ref<string>();
const selection = computed<Selection>({
  get: () => ({
    nodes: nodesOf(definition.value).flatMap((node, index) => (idOf(node) === chosen.value ? index : [])),
    edges: [],
  }),
  set: ({ nodes }) => (chosen.value = idOf(nodesOf(definition.value)[nodes[0] ?? -1]) || undefined),
});
const waits = computed(() => (hasEnded(run.value?.state ?? "") ? [] : holdUps(explanation.value)));
const shownWithWaits = computed(() => ({ ...shown.value, waits: waits.value }));
/** The nodes whose failure no edge took. */
const culprits = computed(() =>
  [...shown.value.progress.current.values()]
    .filter((round) => round.state === "failed" && !round.fired_edges.length)
    .map((round) => round.node_id),
);

/** The first trouble, and later what is chosen on the timeline. Nothing else takes the view from the user. */
const sought = ref<string>();
watchEffect(
  () =>
    (sought.value ??=
      waits.value[0]?.node_id ?? (run.value?.state === "failed" ? culprits.value[0] : undefined)),
);
const spotlight = computed(() => {
  const index = nodesOf(definition.value).findIndex((node) => idOf(node) === sought.value);
  return index < 0 ? undefined : index;
});

function onOrdered({ run_id }: Run): void {
  order.value = undefined;
  void router.push(linkTo.run(run_id));
}
</script>

<template>
  <div v-if="!run" class="page"><WhenLoaded :of="loading" /></div>
  <div v-else class="run">
    <header class="row">
      <RouterLink to="/runs" class="button back" :title="t('All runs', '全部运行')"><ArrowLeft /></RouterLink>
      <h1 class="clip">
        <RouterLink :to="linkTo.flow(run.flow_id)">{{ run.flow_id }}</RouterLink>
      </h1>
      <span class="muted">v{{ run.flow_version }}</span>
      <span role="status"><StateBadge :state="run.state" /></span>
      <span class="grow muted small clip"
        ><code>{{ run.run_id }}</code> · {{ run.submitted_by }} · <TimeAgo :at="run.created_at"
      /></span>
      <template v-if="hasRole('author', 'agent')">
        <button v-if="!hasEnded(run.state)" type="button" class="danger" @click="order = { verb: 'cancel' }">
          <Ban />{{ t("Cancel the run", "取消运行") }}
        </button>
        <button v-else type="button" @click="isStartingAgain = true">
          <RotateCw />{{ t("Run again", "再次运行") }}
        </button>
      </template>
    </header>
    <FlowCanvas
      v-if="flow.value?.definition"
      v-model:selection="selection"
      :definition="definition"
      :shown="shownWithWaits"
      :spotlight="spotlight"
    />
    <div v-else class="page">
      <WhenLoaded :of="flow"
        ><p class="muted">
          {{ t("Your role cannot see how the flow is built.", "你的角色无权查看流程定义。") }}
        </p></WhenLoaded
      >
    </div>
    <aside class="stack" :aria-label="t('Details', '详情')">
      <section
        v-for="wait in waits"
        :key="wait.node_id"
        class="note stack"
        :data-tone="lookOfWait(wait).tone"
        :aria-label="t(`What ${wait.node_id} waits for`, `${wait.node_id} 在等待什么`)"
      >
        <h2>{{ wait.node_id }}: {{ lookOfWait(wait).label }}</h2>
        <p class="small">
          {{ wait.message }} <span v-if="wait.since" class="muted">(<TimeAgo :at="wait.since" />)</span>
        </p>
        <RouterLink
          v-if="wait.approval_id && mayOpen('/approvals')"
          :to="linkTo.approval(wait.approval_id)"
          >{{ t("Open the approval", "前往审批") }}</RouterLink
        >
        <NodeOrders
          :run="run"
          :node-id="wait.node_id"
          :state="shown.progress.stateOf(wait.node_id)"
          :awaits-approval="wait.reason === 'approval'"
          @order="order = $event"
        />
      </section>
      <p v-if="!hasEnded(run.state) && !waits.length && explanation.value" class="note" data-tone="plain">
        {{ explanation.value.summary }}
      </p>
      <ErrorNote :error="run.error" />
      <RouterLink v-if="run.continued_by" :to="linkTo.run(run.continued_by)">{{
        t("Another run goes on from this one", "另一个运行已接续此运行")
      }}</RouterLink>
      <template v-else-if="run.state === 'failed' && hasRole()">
        <section v-for="nodeId in culprits" :key="nodeId" class="stack">
          <h3>{{ t(`Go on from ${nodeId}`, `从 ${nodeId} 继续`) }}</h3>
          <NodeOrders :run="run" :node-id="nodeId" state="failed" @order="order = $event" />
        </section>
      </template>
      <RoundDetails v-if="chosen" :shown="shown" :node-id="chosen" />
      <template v-else>
        <section v-if="run.result !== undefined" class="stack" :aria-label="t('Result', '结果')">
          <h3>{{ t("Result", "结果") }}</h3>
          <JsonView :value="run.result" />
        </section>
        <section v-if="run.input !== undefined" class="stack">
          <h3>{{ t("Input", "输入") }}</h3>
          <JsonView :value="run.input" />
        </section>
        <p class="muted small">
          {{
            run.reported_tokens
              ? t(
                  `Agents reported ${run.reported_tokens} tokens. `,
                  `智能体上报了 ${run.reported_tokens} 个 Token。`,
                )
              : ""
          }}
          {{ t("Select a node to see all that it was given and made.", "选中节点可查看完整的输入和输出。") }}
        </p>
      </template>
    </aside>
    <RunTimeline
      class="timeline"
      :run="run"
      :shown="shown"
      :chosen="chosen"
      @choose="((sought = $event), (chosen = chosen === $event ? undefined : $event))"
    />
    <OrderDialog
      v-if="order"
      :run="run"
      :order="order"
      :definition="definition"
      @close="order = undefined"
      @done="onOrdered"
    />
    <StartRunDialog
      v-if="isStartingAgain"
      :flow-id="run.flow_id"
      :first-input="run.input"
      @close="isStartingAgain = false"
    />
  </div>
</template>

<style scoped>
.run {
  display: grid;
  grid-template: auto minmax(0, 1fr) 210px / minmax(0, 1fr) 360px;
  height: 100%;
  min-width: 900px;
}
header {
  grid-column: 1 / -1;
  padding: 8px 12px;
  border-bottom: 1px solid var(--line);
  background: var(--surface);
}
h1 {
  font-size: 16px;
}
.back {
  padding-inline: 6px;
  border-color: transparent;
}
aside {
  grid-area: 2 / 2 / 4;
  gap: 14px;
  padding: 14px;
  overflow-y: auto;
  border-left: 1px solid var(--line);
  background: var(--surface);
}
aside section {
  gap: 6px;
}
.note h2 {
  color: var(--tone);
  font-size: 14px;
}
.timeline {
  padding: 10px;
  overflow-y: auto;
  border-top: 1px solid var(--line);
  background: var(--surface);
}
</style>
