import { data, seen } from './rules.js';
import type { Dialect, SeenMessage } from './types.js';

const textOf = (parts: any[]): string => parts.map((part) => (part.thought ? '' : (part.text ?? ''))).join('');

function readContent({ role, parts }: any): SeenMessage[] {
  if (role === 'user') {
    return parts.map(({ functionResponse: result, text = '', inlineData }: any) => {
      if (!result) return seen('user', { text, media: inlineData ? [inlineData.mimeType] : [] });
      const { output, error } = result.response;
      return seen('tool', {
        callId: result.id ?? result.name,
        text: output ?? error ?? JSON.stringify(result.response),
      });
    });
  }
  const calls = parts
    .flatMap((part: any) => part.functionCall ?? [])
    .map(({ id, name, args }: any) => ({ id: id ?? name, name, arguments: JSON.stringify(args ?? {}) }));
  const signatures = parts
    .flatMap((part: any) => part.thoughtSignature ?? [])
    .filter((signature: string) => signature !== 'skip_thought_signature_validator');
  return [seen('assistant', { text: textOf(parts), calls, signatures })];
}

const FINISH = { output_limit: 'MAX_TOKENS', content_filter: 'SAFETY', refusal: 'SAFETY', odd: 'OTHER' };
const STATUSES: Record<number, string> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  503: 'UNAVAILABLE',
};

export const googleDialect: Dialect = {
  path: /:(streamG|g)enerateContent/,

  read: (body, path) => ({
    model: /models\/(.+):/.exec(path)?.[1] ?? '',
    system: textOf(body.systemInstruction?.parts ?? []),
    messages: body.contents.flatMap(readContent),
    tools: (body.tools?.[0]?.functionDeclarations ?? []).map(({ name, description, parametersJsonSchema }: any) => ({
      name,
      description,
      schema: parametersJsonSchema,
    })),
    outputSchema: body.generationConfig?.responseJsonSchema,
  }),

  fault({ body }) {
    const count = (content: any, key: string) => content?.parts.filter((part: any) => part[key]).length ?? 0;
    for (const [at, content] of body.contents.entries()) {
      if (content.parts.length === 0) return 'contents.parts must not be empty';
      if (content.parts.some((part: any) => part.text === '' && !part.thoughtSignature)) return 'A text part is empty';
      if (count(content, 'functionCall') !== count(body.contents[at + 1], 'functionResponse')) {
        return 'The number of function response parts must equal the number of function call parts';
      }
    }
    return undefined;
  },

  write({ chunks, calls, reasoning, signature, usage, stop }) {
    const input = { promptTokenCount: usage.input, cachedContentTokenCount: usage.cached };
    const chunk = (parts: object[], finishReason?: string, usageMetadata: object = input) =>
      data({ candidates: [{ content: { role: 'model', parts }, finishReason }], usageMetadata, responseId: 'r1' });
    const callParts = calls.map(({ id, name, arguments: json }, index) => ({
      // Google sends calls whole, so one that the limit cut off has no arguments at all.
      functionCall: { id, name, args: stop === 'output_limit' ? undefined : JSON.parse(json) },
      thoughtSignature: index === 0 ? signature : undefined,
    }));
    return {
      start: reasoning ? [chunk([{ text: reasoning, thought: true }])] : [],
      text: chunks.map((text) => chunk([{ text }])),
      end: [
        ...(calls.length > 0 ? [chunk(callParts)] : []),
        chunk(
          [{ text: '', thoughtSignature: calls.length > 0 ? undefined : signature }],
          stop ? FINISH[stop] : 'STOP',
          {
            ...input,
            candidatesTokenCount: usage.output - usage.thought,
            thoughtsTokenCount: usage.thought,
          },
        ),
      ],
    };
  },

  error: (code, message) => ({
    error: { code, message, status: STATUSES[code] ?? (code < 500 ? 'INVALID_ARGUMENT' : 'INTERNAL') },
  }),

  streamError: (message) => data({ error: { code: 503, message, status: 'UNAVAILABLE' } }),
};
