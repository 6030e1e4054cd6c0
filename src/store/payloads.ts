import type { Client } from '@temporalio/client';
import type { DataConverter, Payload, SerializationContext } from '@temporalio/common';
import { LongloopError } from '../session/errors.js';

/** Decodes a payload that the SDK hands over raw, through the client's data converter. */
export async function decodePayload(client: Client, payload: Payload, context: SerializationContext): Promise<unknown> {
  const { payloadCodecs, payloadConverter } = client.options.loadedDataConverter;
  let payloads = [payload];
  for (const codec of payloadCodecs.toReversed()) payloads = await codec.decode(payloads, context);
  return payloadConverter.fromPayload(payloads[0] ?? payload, context);
}

/** Segments are read raw from history, where the SDK offers no public way to follow a reference to another store. */
export function refuseExternalStorage({ externalStorage }: Pick<DataConverter, 'externalStorage'> = {}): void {
  if (!externalStorage) return;
  const wayOut = 'Leave it out for longloop, which keeps large values in segments.';
  throw new LongloopError('invalid_input', `dataConverter.externalStorage is not supported. ${wayOut}`);
}
