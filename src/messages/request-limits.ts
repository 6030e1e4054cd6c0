import { DEFAULT_CONTEXT_TOKENS, type Model, type RequestLimits } from './inference.js';

// From each provider's own documentation. Where a provider counts a megabyte as 1,048,576 bytes, a million is under it.

const MB = 1_000_000;
const COMMON_IMAGES = 'image/(?:png|jpeg|webp|gif)';
const OFFICE =
  'application/(?:msword|rtf|vnd\\.(?:ms-excel|ms-powerpoint|openxmlformats-.*|oasis\\.opendocument\\.text))';
const typesOf = (...types: string[]): RegExp => new RegExp(`^(?:application/pdf|${types.join('|')})$`);

/** For a client that we know nothing of. It is sent every type, and no more than a worker can well hold. */
const UNKNOWN: RequestLimits = { bytes: 50 * MB };

/** platform.claude.com/docs/en/build-with-claude/vision and /pdf-support. Bedrock and Vertex take smaller images. */
function anthropicLimits(model: Model | undefined, isDirect = false): RequestLimits {
  const most = (model?.capacity?.contextTokens ?? DEFAULT_CONTEXT_TOKENS) > 200_000 ? 600 : 100;
  return {
    bytes: 32 * MB,
    images: most,
    pages: most,
    imageBytes: (isDirect ? 10 : 5) * 1024 * 1024,
    pixels: 8_000,
    many: { over: 20, pixels: 2_000 },
    types: typesOf(COMMON_IMAGES),
  };
}

/** developers.openai.com/api/docs/guides/images-vision and /pdf-files. The lower of the figures for images and for files. */
const OPENAI: RequestLimits = { bytes: 50 * MB, images: 500, types: typesOf(COMMON_IMAGES, OFFICE) };
/** For any other server that speaks one of the usual protocols. */
const COMMON: RequestLimits = { ...OPENAI, types: typesOf(COMMON_IMAGES) };

/** ai.google.dev/gemini-api/docs/image-understanding and /document-processing, for data that is sent inline. */
const GOOGLE: RequestLimits = {
  bytes: 20 * MB,
  images: 3_600,
  pages: 1_000,
  types: typesOf('image/(?:png|jpeg|webp|heic|heif)', '(?:audio|video)/.*'),
};

/** The limits for a client that states none, by the name of the model's provider. */
export function limitsByProvider(model: Model | undefined, otherwise = UNKNOWN): RequestLimits {
  if (model && /anthropic/i.test(model.provider)) return anthropicLimits(model);
  if (model && /google|gemini/i.test(model.provider)) return GOOGLE;
  return model && /^(?:openai|azure)/i.test(model.provider) ? OPENAI : otherwise;
}

/** The limits of one of our adapters, by its name. One that is given an SDK's client may be calling a cloud's endpoint. */
export function adapterLimits(adapter: string, model: Model | undefined, hasOwnSdk: boolean): RequestLimits {
  if (adapter === 'anthropic') return anthropicLimits(model, !hasOwnSdk);
  if (adapter === 'google') return GOOGLE;
  if (adapter === 'openai') return OPENAI;
  const { types } = adapter === 'openaiCompatible' ? COMMON : limitsByProvider(model, COMMON);
  return { ...limitsByProvider(model, COMMON), types };
}
