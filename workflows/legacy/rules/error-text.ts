import { safeText } from '../../../src/messages/text.js';

const KEY_SHAPES = [
  /\b(?:sk|pk|rk|gsk|xai|org)[-_](?=[\w*.-]*[\d*A-Z])[\w*.-]{8,}/g,
  /\bAIza[\w-]{20,}/g,
  /(?<=\bBearer\s)[\w.~+/=-]{8,}/g,
  /(?<=[?&](?:api[-_]?key|key|token|access_token)=)[^&\s"']+/gi,
  /(?<=:\/\/)[^/\s:@]+:[^/\s@]+(?=@)/g,
];

/** An error's message as the workflow logs it. It does not use `errorText`, which is free to improve. */
export function loggedErrorText({ message }: Error): string {
  const redacted = KEY_SHAPES.reduce((text, shape) => text.replaceAll(shape, '[redacted]'), message.slice(0, 16_000));
  return safeText(redacted, 8_000);
}
