<script setup lang="ts">
import { RouterLink } from "vue-router";
import { getAll } from "@/api/http";
import { useLoad, usePages } from "@/api/loading";
import { hasRole } from "@/api/session";
import type { Flow, Run } from "@/api/types";
import { isFiltered, useQuery } from "@/pages/common/filters";
import { t } from "@/shell/language";
import { linkTo } from "@/shell/links";
import EmptyState from "@/ui/EmptyState.vue";
import PagedTable from "@/ui/PagedTable.vue";
import StateBadge from "@/ui/StateBadge.vue";
import { hasEnded, lookOf } from "@/ui/states";
import { duration, now } from "@/ui/time";
import TimeAgo from "@/ui/TimeAgo.vue";
import HoldUps from "./HoldUps.vue";

const STATES = ["working", "input-required", "completed", "failed", "canceled"];

const query = useQuery("flow_id", "state");
const flows = useLoad(() => getAll<Flow>("/v1/flows", "flows"));
const runs = usePages<Run>("runs", () => ({ path: "/v1/runs", query: { ...query } }), {
  size: 25,
  everyMs: 2000,
});

const took = (run: Run): string =>
  duration((hasEnded(run.state) ? Date.parse(run.updated_at) : now.value) - Date.parse(run.created_at));
</script>

<template>
  <div class="page">
    <header class="row">
      <h1 class="grow">{{ t("Runs", "运行") }}</h1>
      <select v-model="query.flow_id" :aria-label="t('Flow', '流程')">
        <option value="">{{ t("All flows", "全部流程") }}</option>
        <option v-for="flow in flows.value" :key="flow.flow_id">{{ flow.flow_id }}</option>
      </select>
      <select v-model="query.state" :aria-label="t('State', '状态')">
        <option value="">{{ t("All states", "全部状态") }}</option>
        <option v-for="each in STATES" :key="each" :value="each">{{ lookOf(each).label }}</option>
      </select>
    </header>
    <p v-if="!hasRole('auditor')" class="muted">
      {{ t("You see the runs that you started.", "这里只显示你启动的运行。") }}
    </p>
    <PagedTable
      :pages="runs"
      :headings="[
        t('Run', '运行'),
        t('State', '状态'),
        t('Where it stands', '当前情况'),
        t('Started', '开始'),
        t('Time', '耗时'),
      ]"
      :key-of="(run) => run.run_id"
    >
      <template #default="{ item }">
        <td>
          <RouterLink :to="linkTo.run(item.run_id)"
            ><strong>{{ item.flow_id }}</strong> v{{ item.flow_version }}</RouterLink
          >
          <p class="muted mono">{{ item.run_id }}</p>
        </td>
        <td><StateBadge :state="item.state" /></td>
        <td class="stands">
          <HoldUps v-if="!hasEnded(item.state)" :run-id="item.run_id" />
          <p v-else class="small" :title="item.error?.message">{{ item.error?.message?.slice(0, 160) }}</p>
        </td>
        <td>
          <TimeAgo :at="item.created_at" />
          <p class="muted small">{{ item.submitted_by }}</p>
        </td>
        <td class="clip">{{ took(item) }}</td>
      </template>
      <template #empty>
        <EmptyState
          :title="
            isFiltered(query)
              ? t('No run matches', '没有符合条件的运行')
              : t('Nothing has run yet', '还没有运行记录')
          "
        >
          <RouterLink to="/flows">{{ t("Choose a flow, and run it", "选择一个流程并运行") }}</RouterLink>
        </EmptyState>
      </template>
    </PagedTable>
  </div>
</template>

<style scoped>
.stands {
  width: 36%;
  overflow-wrap: anywhere;
}
</style>
