import { digestText } from '../../messages/digest.js';
import type { RuntimeIdentity } from '../../session/state/pin.js';

/** Go's JSON encoder escapes these, and `JSON.stringify` does not. */
const ESCAPED_BY_GO = /[<>&\u2028\u2029]/g;

/** Matches the digest of looprig/harness byte for byte. It is empty for an identity with no field set. */
export function runtimeIdentityDigest(identity: Partial<RuntimeIdentity>): string {
  const { profile, catalogDigest, source, selectionKind, modelAlias, targetProvider, targetModel } = identity;
  const { effort = '' } = identity;
  const entry = { profile, catalog_digest: catalogDigest, source, selection_kind: selectionKind };
  const target = { model_alias: modelAlias, target_provider: targetProvider, target_model: targetModel };
  if (!Object.values({ ...entry, ...target, effort }).some(Boolean)) return '';

  const fields = {
    domain: 'loop/runtime-identity/v1',
    ...entry,
    ...(selectionKind !== 'harness-managed' && { ...target, effort: effort || 'none' }),
  };
  const json = JSON.stringify(fields, (_key, value: unknown) => (value === '' ? undefined : value));
  return digestText(json.replace(ESCAPED_BY_GO, (text) => `\\u${text.charCodeAt(0).toString(16).padStart(4, '0')}`));
}
