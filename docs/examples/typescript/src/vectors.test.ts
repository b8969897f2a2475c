import assert from "node:assert/strict";
import { createHash, createPublicKey, type DSAEncoding, verify } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { callPayload, framePayload, keyId } from "./signing.js";

type Vector<Fields> = { name: string; key: string; payload_base64: string; valid: boolean } & Fields;
type Signed = { body_base64: string; signature_base64: string };

const file: {
  keys: Record<string, { pem: string; key_id: string }>;
  calls: Vector<Signed & { method: string; created: number; nonce: string }>[];
  frames: Vector<Signed & { challenge_base64: string; number: number }>[];
  http: Vector<{ method: string; url: string; headers: Record<string, string>; body_base64: string }>[];
  cards: Vector<{ card: { signatures: { protected: string; signature: string }[] } }>[];
} = JSON.parse(readFileSync("../signing-vectors.json", "utf8"));

const bytes = (base64: string) => Buffer.from(base64, "base64");

function verifies(keyName: string, payload: Buffer, signature: Buffer, dsaEncoding: DSAEncoding): boolean {
  const key = createPublicKey(file.keys[keyName].pem);
  if (dsaEncoding === "ieee-p1363" && key.asymmetricKeyType === "ec" && signature.length !== 64) return false;
  return verify(key.asymmetricKeyType === "ed25519" ? null : "sha256", payload, { key, dsaEncoding }, signature);
}

function signatureBase(method: string, url: string, headers: Record<string, string>): Buffer {
  const values: Record<string, string> = { ...headers, "@method": method, "@target-uri": url };
  const parameters = headers["signature-input"].replace(/^[^=]*=/, "");
  const names = parameters.slice(1, parameters.indexOf(")")).replaceAll('"', "").split(" ");
  const lines = names.map((name) => `"${name}": ${values[name]}\n`);
  return Buffer.from(`${lines.join("")}"@signature-params": ${parameters}`);
}

/** RFC 8785. JavaScript compares strings by UTF-16 code units, as the RFC asks. */
function canonical(value: unknown): string {
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([name, item]) => `${canonical(name)}:${canonical(item)}`).join(",")}}`;
}

function check<V extends Vector<object>>(section: string, vectors: V[], judge: (vector: V) => [Buffer, boolean]) {
  for (const vector of vectors) {
    test(`${section}/${vector.name}`, () => {
      assert.deepEqual(judge(vector), [bytes(vector.payload_base64), vector.valid]);
    });
  }
}

for (const [name, key] of Object.entries(file.keys)) {
  test(`keys/${name}`, () => assert.equal(keyId(createPublicKey(key.pem)), key.key_id));
}

check("calls", file.calls, (v) => {
  const payload = callPayload(v.method, file.keys[v.key].key_id, v.created, v.nonce, bytes(v.body_base64));
  return [payload, verifies(v.key, payload, bytes(v.signature_base64), "der")];
});

check("frames", file.frames, (v) => {
  const payload = framePayload(bytes(v.challenge_base64), v.number, bytes(v.body_base64));
  return [payload, verifies(v.key, payload, bytes(v.signature_base64), "der")];
});

check("http", file.http, (v) => {
  const base = signatureBase(v.method, v.url, v.headers);
  const digest = (bits: number) => createHash(`sha${bits}`).update(bytes(v.body_base64)).digest("base64");
  const intact = [256, 512].some((bits) => v.headers["content-digest"] === `sha-${bits}=:${digest(bits)}:`);
  return [base, intact && verifies(v.key, base, bytes(v.headers.signature.split(":")[1]), "ieee-p1363")];
});

check("cards", file.cards, (v) => {
  const { signatures: [jws], ...card } = v.card;
  const payload = Buffer.from(canonical(card));
  const input = Buffer.from(`${jws.protected}.${payload.toString("base64url")}`);
  return [payload, verifies(v.key, input, Buffer.from(jws.signature, "base64url"), "ieee-p1363")];
});
