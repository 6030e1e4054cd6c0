import { crc32 } from 'node:zlib';
import type { Payload, PayloadCodec, SerializationContext } from '@temporalio/common';

/** Temporal's payload codecs, and what they are told of the session whose bytes they get. */
export interface Coding {
  readonly codecs: readonly PayloadCodec[];
  readonly context: SerializationContext;
}

const PLAIN = 'binary/plain';
const HEAD_BYTES = 8;

/**
 * Passes bytes through the codecs as one payload. A frame is a checksum of the rest, the length of the payload's metadata,
 * that metadata as JSON, and the payload's data. The checksum tells damage from a codec that fails, as with a wrong key.
 */
export async function toFrame(bytes: Uint8Array, { codecs, context }: Coding): Promise<Buffer> {
  let payloads: Payload[] = [{ metadata: { encoding: Buffer.from(PLAIN) }, data: bytes }];
  for (const codec of codecs) payloads = await codec.encode(payloads, context);
  const { metadata, data } = payloads[0] ?? {};
  const fields = Object.entries(metadata ?? {}).map(([name, value]) => [name, Buffer.from(value).toString('base64')]);
  const json = Buffer.from(JSON.stringify(fields));
  const frame = Buffer.concat([Buffer.alloc(HEAD_BYTES), json, data ?? Buffer.alloc(0)]);
  frame.writeUInt32BE(json.length, 4);
  frame.writeUInt32BE(crc32(frame.subarray(4)), 0);
  return frame;
}

/** Gives the bytes of a frame, or undefined if it is damaged. It throws if the codecs cannot read a sound one. */
export async function fromFrame(frame: Buffer, { codecs, context }: Coding): Promise<Buffer | undefined> {
  if (frame.length < HEAD_BYTES || frame.readUInt32BE(0) !== crc32(frame.subarray(4))) return undefined;
  const dataAt = HEAD_BYTES + frame.readUInt32BE(4);
  const fields = JSON.parse(frame.toString('utf8', HEAD_BYTES, dataAt)) as [string, string][];
  const metadata = Object.fromEntries(fields.map(([name, value]) => [name, Buffer.from(value, 'base64')]));
  let payloads: Payload[] = [{ metadata, data: frame.subarray(dataAt) }];
  for (const codec of codecs.toReversed()) payloads = await codec.decode(payloads, context);
  const encoding = Buffer.from(payloads[0]?.metadata?.encoding ?? []).toString();
  if (encoding !== PLAIN) throw new Error(`Unknown encoding: ${encoding}. A payload codec wrote this file.`);
  const data = payloads[0]?.data ?? new Uint8Array();
  return Buffer.from(data.buffer, data.byteOffset, data.length);
}
