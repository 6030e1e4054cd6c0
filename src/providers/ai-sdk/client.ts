import { z } from 'zod';
import { InferenceError, type InferenceClient } from '../../messages/inference.js';
import { errorText } from '../../messages/text.js';
import { createClient, type Adapter } from '../pipeline/client.js';
import { Fault } from '../pipeline/fault.js';
import { isFields } from '../pipeline/json.js';
import { checkOptions, sharedOptions, type SharedOptions } from '../pipeline/options.js';
import type { Transport } from '../pipeline/protocol.js';
import { decode } from './decode.js';
import { encode } from './encode.js';
import { adapterLimits } from '../../messages/request-limits.js';

/** A language model of the AI SDK. Only its shape is named, so that the SDK is no dependency. */
export interface AiSdkModel {
  readonly specificationVersion: 'v2' | 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls: PromiseLike<Record<string, RegExp[]>> | Record<string, RegExp[]>;
  doStream(options: never): PromiseLike<{ stream: ReadableStream<unknown> }>;
}

export type AiSdkOptions = SharedOptions;

const languageModel = z.object(
  {
    specificationVersion: z.enum(['v2', 'v3', 'v4']),
    provider: z.string(),
    modelId: z.string(),
    doStream: z.function(),
  },
  'Expected a language model object, such as a provider package returns for a model id',
);

/** Wraps an AI SDK language model. The loop's `model.name` must be its `modelId`. */
export function fromAiSdk(model: AiSdkModel, options: AiSdkOptions = {}): InferenceClient {
  checkOptions('fromAiSdk', languageModel, model);
  checkOptions('fromAiSdk', sharedOptions, options);
  const client = createClient('fromAiSdk', options, () => adapterOf(model));
  return {
    limits: (named) => adapterLimits('fromAiSdk', { ...named, provider: model.provider, name: model.modelId }, true),
    async infer(request, inference) {
      const named = request.model ?? { provider: model.provider, name: model.modelId };
      // The fingerprint covers the name, so a model swapped behind it would get past the guard.
      if (named.name !== model.modelId) {
        throw new InferenceError(
          'permanent',
          `model.name is "${named.name}", but fromAiSdk() wraps "${model.modelId}". Make them the same.`,
        );
      }
      return client.infer({ ...request, model: named }, inference);
    },
  };
}

async function adapterOf(model: AiSdkModel): Promise<Adapter> {
  const imageUrls = Object.entries(await model.supportedUrls).flatMap(([type, urls]) =>
    /^(image|\*)/.test(type) ? urls : [],
  );
  return {
    protocol: {
      provider: ({ provider }) => ({ kind: 'custom', name: provider }),
      accepts: (part) =>
        part.type !== 'imageUrl' || (URL.canParse(part.url) && imageUrls.some((url) => url.test(part.url))),
      encode: (prompt) => encode(prompt, model.specificationVersion),
      decode,
    },
    transport: transportOf(model),
  };
}

const KEY_VARIABLE = /(KEY|TOKEN|SECRET)$/;

function transportOf(model: AiSdkModel): Transport {
  // A model exposes neither its endpoint nor its key. The endpoint is taken from its errors, and the key is usually in
  // the environment.
  let endpoint: unknown;

  function translate(error: unknown): unknown {
    if (!isFields(error)) return new Fault(error);
    endpoint = error.url ?? endpoint;
    const { name, statusCode, responseBody, responseHeaders, message } = error;
    if (typeof statusCode === 'number' && statusCode >= 400) {
      return new Fault(responseBody ?? message, statusCode, new Headers(responseHeaders as Record<string, string>));
    }
    if (typeof name !== 'string') return new Fault(error);
    if (name === 'AI_NoSuchModelError') return new Fault(message, 404);
    if (!/^AI_(Load\w+|Invalid(Argument|Prompt)|UnsupportedFunctionality)Error$/.test(name)) return error;
    const contentRejected = name.includes('Unsupported') && /file|media|image|url/i.test(String(message));
    return new InferenceError('permanent', errorText(error), { contentRejected });
  }

  async function* readParts(stream: ReadableStream<unknown>, signal: AbortSignal, onData: () => void): AsyncGenerator {
    try {
      for await (const part of stream.pipeThrough(new TransformStream(), { signal })) {
        onData();
        if (isFields(part) && part.type === 'error') throw part.error;
        yield part;
      }
    } catch (error) {
      throw translate(error);
    }
  }

  return {
    secrets: () => [endpoint, ...Object.entries(process.env).map(([name, value]) => KEY_VARIABLE.test(name) && value)],
    async send(body, { headers, signal, onData }) {
      try {
        // Raw chunks show that a stream is alive while it has only pings.
        const { stream } = await model.doStream({
          ...body,
          headers,
          abortSignal: signal,
          includeRawChunks: true,
        } as never);
        return readParts(stream, signal, onData);
      } catch (error) {
        throw translate(error);
      }
    },
  };
}
