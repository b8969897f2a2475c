<script setup lang="ts">
import { computed } from "vue";
import { post } from "@/api/http";
import { useLoad } from "@/api/loading";
import { hasRole } from "@/api/session";
import type { Schema, SchemaComparison } from "@/api/types";
import { t } from "@/shell/language";
import JsonDiff from "@/ui/JsonDiff.vue";
import RefusalNote from "@/ui/RefusalNote.vue";

const props = defineProps<{ before: Schema; after: Schema }>();
const comparison = useLoad(
  async (pair: object) =>
    hasRole("author", "agent") ? post<SchemaComparison>("/v1/schemas/compare", pair) : undefined,
  { source: () => ({ old_schema_id: props.before.schema_id, new_schema_id: props.after.schema_id }) },
);

function verdict(fit: SchemaComparison["backward"], data: string, reader: string) {
  const [tone, words] = fit.compatible
    ? ["good", t(`Data of ${data} always fits ${reader}.`, `${data} 的数据完全符合 ${reader}。`)]
    : fit.compatible_with_defaults
      ? [
          "warn",
          t(
            `Data of ${data} fits ${reader} once defaults are filled in.`,
            `${data} 的数据补上默认值后符合 ${reader}。`,
          ),
        ]
      : ["bad", t(`Data of ${data} may not fit ${reader}.`, `${data} 的数据可能不符合 ${reader}。`)];
  return { tone, words, reasons: fit.reasons };
}

const verdicts = computed(() => {
  if (!comparison.value) return [];
  const { backward, forward } = comparison.value;
  return [
    verdict(backward, props.before.type, props.after.type),
    verdict(forward, props.after.type, props.before.type),
  ];
});
</script>

<template>
  <RefusalNote :refusal="comparison.refusal" />
  <div v-for="{ tone, words, reasons } in verdicts" :key="words" class="note" :data-tone="tone">
    <strong class="toned">{{ words }}</strong>
    <p v-for="(reason, place) in reasons" :key="place" class="small">
      <code>{{ reason.field }}</code>: {{ reason.message }}
    </p>
  </div>
  <JsonDiff :before="before.json_schema" :after="after.json_schema" />
</template>
