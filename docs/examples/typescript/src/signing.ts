// Signs calls and frames as docs/signing.md describes.
import { createHash, createPrivateKey, createPublicKey, type KeyObject, randomUUID, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { type Client, Metadata, type ServiceError } from "@grpc/grpc-js";
import { ErrorInfo } from "./gen/google/rpc/error_details.js";
import { Status } from "./gen/google/rpc/status.js";

/** A P-256 key from a PEM file. */
export class Key {
  readonly id: string;
  readonly #private: KeyObject;

  constructor(path: string) {
    this.#private = createPrivateKey(readFileSync(path));
    if (this.#private.asymmetricKeyDetails?.namedCurve !== "prime256v1") {
      throw new Error(`${path} is not a P-256 private key`);
    }
    this.id = keyId(createPublicKey(this.#private));
  }

  /** The signature is in DER. */
  sign(payload: Buffer): Buffer {
    return sign("sha256", payload, this.#private);
  }
}

export function keyId(key: KeyObject): string {
  return createHash("sha256").update(key.export({ type: "spki", format: "der" })).digest("base64url");
}

export function callPayload(method: string, keyId: string, created: number, nonce: string, body: Buffer): Buffer {
  const digest = createHash("sha256").update(body).digest("hex");
  return Buffer.from(["waypost-call-v1", method, keyId, created, nonce, digest].join("\n"));
}

export function framePayload(challenge: Buffer, number: number, body: Buffer): Buffer {
  const counter = Buffer.alloc(8);
  counter.writeBigUInt64BE(BigInt(number));
  return Buffer.concat([Buffer.from("waypost-frame-v1\n"), challenge, counter, body]);
}

/** A unary method of a generated service definition. */
interface Method<Request, Reply> {
  path: string;
  requestSerialize(request: Request): Buffer;
  responseDeserialize(bytes: Buffer): Reply;
}

/** Makes a signed call, and sends the very bytes that it signed. */
export function call<Request, Reply>(
  client: Client,
  key: Key,
  method: Method<Request, Reply>,
  request: Request,
): Promise<Reply> {
  const body = method.requestSerialize(request);
  const created = Math.floor(Date.now() / 1000);
  const nonce = randomUUID();
  const metadata = new Metadata();
  metadata.set("waypost-key-id", key.id);
  metadata.set("waypost-created", String(created));
  metadata.set("waypost-nonce", nonce);
  metadata.set("waypost-signature", key.sign(callPayload(method.path, key.id, created, nonce, body)).toString("base64"));
  return new Promise((resolve, reject) => {
    client.makeUnaryRequest(method.path, (bytes) => bytes, method.responseDeserialize, body, metadata, (error, reply) =>
      error ? reject(error) : resolve(reply!),
    );
  });
}

/** The broker's word for a refusal, or "" for any other error. */
export function reason(error: unknown): string {
  const status = (error as Partial<ServiceError>).metadata?.get("grpc-status-details-bin")[0];
  if (!Buffer.isBuffer(status)) return "";
  const info = Status.decode(status).details.find((detail) => detail.typeUrl.endsWith("/google.rpc.ErrorInfo"));
  return info ? ErrorInfo.decode(info.value).reason : "";
}
