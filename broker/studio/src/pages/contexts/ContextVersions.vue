<script setup lang="ts">
/** One version, against the one before it or any other. The slot goes beside the list of versions. */
import { computed } from "vue";
import { RouterLink } from "vue-router";
import { getPage, route } from "@/api/http";
import { useLoad } from "@/api/loading";
import type { ContextVersion } from "@/api/types";
import { t } from "@/shell/language";
import JsonDiff from "@/ui/JsonDiff.vue";
import JsonView from "@/ui/JsonView.vue";
import TimeAgo from "@/ui/TimeAgo.vue";
import WhenLoaded from "@/ui/WhenLoaded.vue";
import PartyName from "../common/PartyName.vue";
import TitledCard from "../common/TitledCard.vue";
import TwoColumns from "../common/TwoColumns.vue";
import { useQuery } from "../common/filters";

const LISTED = 10;

const props = defineProps<{ contextId: string; latest: number }>();
const query = useQuery("version", "against");

function chosen(name: keyof typeof query, otherwise: () => number) {
  return computed({
    get: () =>
      Number(query[name]) ? Math.max(1, Math.min(parseInt(query[name]), props.latest)) : otherwise(),
    set: (number) => (query[name] = String(number)),
  });
}
const version = chosen("version", () => props.latest);
const against = chosen("against", () => version.value - 1);

/** Newest first. A page of large versions may be short, so it can take several. */
async function read(first: number, last: number): Promise<ContextVersion[]> {
  const found: ContextVersion[] = [];
  for (let after = first - 1; after < last; after = found.at(-1)?.version ?? last) {
    const path = route`/v1/contexts/${props.contextId}/versions`;
    const { items } = await getPage<ContextVersion>(path, "versions", { after, page_size: last - after });
    if (!items.length) break;
    found.push(...items);
  }
  return found.reverse();
}

/** The list shows the ten that the open version is among, counted from the latest. */
const top = computed(() => props.latest - Math.floor((props.latest - version.value) / LISTED) * LISTED);
const listed = useLoad((last: number) => read(Math.max(1, last - LISTED + 1), last), {
  source: () => top.value,
});
const earlier = useLoad((number: number) => read(Math.max(1, number), number), {
  source: () => against.value,
});
const open = computed(() => listed.value?.find((one) => one.version === version.value));
</script>

<template>
  <TwoColumns>
    <TitledCard v-if="latest > 1" :title="t('Changes', '差异')">
      <template #aside>
        <label class="row muted">
          {{ t("From version", "从版本") }}
          <input v-model.lazy="against" type="number" min="1" :max="latest" />
        </label>
        <label class="row muted">
          {{ t("to version", "到版本") }}
          <input v-model.lazy="version" type="number" min="1" :max="latest" />
        </label>
      </template>
      <WhenLoaded v-slot="{ value }" :of="earlier">
        <JsonDiff v-if="open" :before="value[0]?.data" :after="open.data" />
      </WhenLoaded>
    </TitledCard>
    <TitledCard :title="t(`Data at version ${version}`, `版本 ${version} 的数据`)">
      <WhenLoaded :of="listed"><JsonView v-if="open" :value="open.data" /></WhenLoaded>
    </TitledCard>
    <template #side>
      <TitledCard :title="t('Versions', '版本')">
        <template #aside>
          <RouterLink v-if="top < latest" :to="{ query: { version: top + 1 } }" replace>{{
            t("Newer", "较新")
          }}</RouterLink>
          <RouterLink v-if="top > LISTED" :to="{ query: { version: top - LISTED } }" replace>{{
            t("Older", "较早")
          }}</RouterLink>
        </template>
        <div class="versions">
          <RouterLink
            v-for="one in listed.value"
            :key="one.version"
            class="row"
            :to="{ query: { version: one.version } }"
            :aria-current="one.version === version"
            replace
          >
            <strong>v{{ one.version }}</strong>
            <span class="grow clip"><PartyName :name="one.author" /></span>
            <TimeAgo :at="one.created_at" class="muted small" />
          </RouterLink>
        </div>
      </TitledCard>
      <slot />
    </template>
  </TwoColumns>
</template>

<style scoped>
input {
  width: 72px;
  color: var(--text);
}
.versions {
  margin: -4px -8px -6px;
}
.versions a {
  padding: 6px 8px;
  border-radius: var(--radius);
  color: inherit;
}
.versions a:hover {
  background: var(--sunken);
  text-decoration: none;
}
.versions a[aria-current="true"] {
  background: color-mix(in srgb, var(--accent) 11%, var(--surface));
}
strong {
  min-width: 30px;
}
</style>
