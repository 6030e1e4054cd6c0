import type { Client } from '@temporalio/client';
import type { DataConverter, Payload, PayloadConverter, SerializationContext } from '@temporalio/common';
import { LongloopError } from '../session/errors.js';

/** Decodes a payload that the SDK hands over raw, through the client's data converter. */
export async function decodePayload(client: Client, payload: Payload, context: SerializationContext): Promise<unknown> {
  const { payloadCodecs, payloadConverter } = client.options.loadedDataConverter;
  let payloads = [payload];
  for (const codec of payloadCodecs.toReversed()) payloads = await codec.decode(payloads, context);
  return payloadConverter.fromPayload(payloads[0] ?? payload, context);
}

/**
 * Refuses a data converter under which segments could be written and not read back. They are bytes, and they are read
 * raw from history, where the SDK offers no public way to follow a reference to another store. The caller loads the
 * payload converter, since a `require` here would stop a bundler.
 */
export function refuseUnfitConverter({
  externalStorage,
  payloadConverter: converter,
}: Pick<DataConverter, 'externalStorage'> & { readonly payloadConverter?: PayloadConverter }): void {
  const unfit = (problem: string): LongloopError => new LongloopError('invalid_input', `dataConverter.${problem}`);
  if (externalStorage) throw unfit('externalStorage is not supported. Leave it out: large values go to segments.');
  if (converter && !ArrayBuffer.isView(converter.fromPayload(converter.toPayload(new Uint8Array(1))))) {
    throw unfit(
      "payloadConverterPath: the converter must keep a Uint8Array. Put Temporal's BinaryPayloadConverter in it.",
    );
  }
}
