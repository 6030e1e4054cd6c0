/** A value, or the content hashes of the segments that hold its JSON. */
export type Stored<T> = ({ readonly value: T } | { readonly segments: readonly string[] }) & {
  /** The id of the file store, if the value names objects in one. */
  readonly store?: string;
};

/** False for the body of a message or a result that is known to be text alone. */
export function mayHoldParts(body: Stored<object>): boolean {
  return !('value' in body) || 'parts' in body.value || 'attachments' in body.value;
}
