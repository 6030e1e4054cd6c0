import { createRequire } from 'node:module';
import {
  defaultPayloadConverter,
  type DataConverter,
  type Payload,
  type PayloadCodec,
  type PayloadConverter,
  type SerializationContext,
} from '@temporalio/common';
import { UNDECODABLE } from '../session/protocol/inputs.js';

/**
 * Adds a last step to a worker's decoding, which puts a mark in place of each payload that the converter cannot read.
 * The SDK would fail the workflow task before our code saw such a signal, and again on every retry.
 */
export function markingUndecodable(dataConverter: DataConverter = {}): DataConverter {
  const { payloadConverterPath: path, payloadCodecs = [] } = dataConverter;
  const loaded =
    path === undefined ? {} : (createRequire(import.meta.url)(path) as { payloadConverter?: PayloadConverter });
  const { payloadConverter: converter = defaultPayloadConverter } = loaded;
  const marked = (payload: Payload, context?: SerializationContext): Payload => {
    try {
      converter.fromPayload(payload, context);
      return payload;
    } catch {
      return converter.toPayload({ [UNDECODABLE]: payload.data?.length ?? 0 }, context);
    }
  };
  const codec: PayloadCodec = {
    encode: (payloads) => Promise.resolve(payloads),
    decode: (payloads, context) => Promise.resolve(payloads.map((payload) => marked(payload, context))),
  };
  return { ...dataConverter, payloadCodecs: [codec, ...payloadCodecs] };
}
