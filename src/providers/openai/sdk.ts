import type { OpenAI } from 'openai';

/** Loads OpenAI's client class, changed to keep the whole body of an error. */
export async function loadOpenAI(): Promise<typeof OpenAI> {
  const { OpenAI: Base } = await import('openai');
  return class extends Base {
    /** The SDK keeps only a body's `error` field, and Mistral, vLLM, ChatGPT and others give their reason elsewhere. */
    protected override makeStatusError(
      status: number,
      body: object | undefined,
      message: string | undefined,
      headers: Headers,
    ): InstanceType<typeof OpenAI.APIError> {
      return super.makeStatusError(status, { error: body }, message, headers);
    }
  };
}

/** OpenAI charges more for some models at a regional endpoint, and the response does not say so. */
export function regionOf(baseURL: string): string | undefined {
  return /^https:\/\/(\w+)\.api\.openai\.com\b/.exec(baseURL)?.[1];
}
