import { filesAt, type Address } from '../../client/transport/address.js';
import { attachmentId } from '../../context/attachment-ids.js';
import { RECALL } from '../../context/recall-notes.js';
import { LostObjectError } from '../../files/errors.js';
import { asAttachment } from '../../messages/attachments.js';
import { decodePart, partToJson } from '../../messages/codecs.js';
import { mayBeText } from '../../messages/text-file.js';
import type { JsonObject } from '../../messages/values.js';
import type { FileChange, LogRecord } from '../../session/log/entries.js';
import { ERASED, type Eraser } from '../../session/log/erasure.js';
import { noAttachment } from '../../store/attachments.js';
import { refIn, type BodyJson } from '../../store/named-objects.js';

/** Takes the attachments of a log along to its copy, record by record, less what is being erased. */
export class AttachmentMending {
  readonly #eraser: Eraser;
  readonly #address: Address;
  readonly #nonce: string;
  /** The id of the attachment to leave out. Without it, the eraser's text is taken out of each text file. */
  readonly #attachment: string | undefined;
  #sourceNonce = '';
  #isMet = false;
  /** An event's object is named again by the result that takes the event. */
  readonly #moved = new Map<string, JsonObject>();
  /** Where the erased attachment was: the offsets of its entries, and its number among the files of each. */
  readonly #places = new Map<number, number>();
  /** The calls of the latest turn with which the model read the erased attachment. */
  #readings: number[] = [];

  /** `nonce` is that of the copy. */
  constructor(eraser: Eraser, address: Address, nonce: string, attachment?: string) {
    this.#eraser = eraser;
    this.#address = address;
    this.#nonce = nonce;
    this.#attachment = attachment;
  }

  get isSearching(): boolean {
    return this.#attachment === undefined;
  }

  /** One that is erased already counts as met, so that an erasure which was cut short can be made again. */
  refuseIfUnmet(): void {
    if (this.#attachment !== undefined && !this.#isMet) throw noAttachment(this.#attachment);
  }

  /** Takes each record, in order, before `mend` takes its stored value. */
  note(record: LogRecord, sourceNonce: string): void {
    const attachment = this.#attachment;
    this.#sourceNonce = sourceNonce;
    const place = record.type === 'taken' ? this.#places.get(record.message.offset) : undefined;
    if (place !== undefined) this.#places.set(record.offset, place);
    if (record.type !== 'turn' || attachment === undefined) return;
    this.#readings = record.calls.flatMap(({ name, arguments: text }, index) =>
      name === RECALL.name && text.includes(`"${attachment}"`) ? index : [],
    );
  }

  /** Gives a record's stored value with its attachments mended, and has written their objects to the copy. */
  async mend<T>(record: LogRecord, value: T): Promise<T> {
    if (typeof value !== 'object' || value === null) return value;
    if (record.type === 'checked' && 'files' in value) {
      // What a check made of the file is a copy of it.
      const place = this.#places.get(record.of ?? -1);
      return { ...value, files: (value.files as FileChange[]).filter(({ index }) => index !== place) };
    }
    if (!('body' in record)) return value;
    let mended: BodyJson & { message?: JsonObject } = value;
    if (record.type === 'result' && this.#readings.includes(record.call)) {
      if (mended.message?.content !== ERASED) this.#eraser.count += 1;
      mended = { ...mended, message: { ...mended.message, content: ERASED } };
    }
    for (const key of ['parts', 'attachments'] as const) {
      const parts: JsonObject[] = [];
      for (const part of mended[key] ?? []) parts.push(await this.#part(part, record.offset, parts));
      if (mended[key]) mended = { ...mended, [key]: parts };
    }
    return mended as T;
  }

  async #part(json: JsonObject, offset: number, before: readonly JsonObject[]): Promise<JsonObject> {
    const part = asAttachment(decodePart(json));
    if (part.type !== 'attachment') return json;
    const id = part.id ?? attachmentId(offset, before.length);
    this.#isMet ||= id === this.#attachment;
    if (id === this.#attachment && !(part.again && part.name === ERASED)) {
      this.#places.set(offset, before.filter(({ type }) => type !== 'text').length);
      this.#eraser.count += 1;
      // A part stays in its place, since the ids of the others and the verdicts on them count on that.
      return partToJson({ type: 'attachment', id, name: ERASED, mimeType: '', size: 0, again: true });
    }
    if (part.data !== undefined && json.type === 'attachment')
      return { ...json, ...this.#withoutText(part.name, part.mimeType, part.data) };
    const ref = refIn(json);
    if (!ref) return json;
    if (!this.#moved.has(ref.object))
      this.#moved.set(ref.object, await this.#moveObject(json, part.name, part.mimeType));
    return { ...json, ...this.#moved.get(ref.object) };
  }

  /** Gives the fields of a part that change when the text is taken out of its file. */
  #withoutText(name: string, mimeType: string, data: string): JsonObject {
    if (!this.isSearching) return {};
    const { unsearched } = this.#eraser;
    const known = unsearched.length;
    const mended = this.#eraser.from({ type: 'inline_file', mime_type: mimeType, file_name: '', data });
    if (unsearched.length > known) unsearched[known] = name === '' || this.#eraser.isIn(name) ? mimeType : name;
    if (mended.data === data) return {};
    return { mime_type: mended.mime_type, data: mended.data, size: Buffer.byteLength(mended.data, 'base64') };
  }

  async #moveObject(json: JsonObject, name: string, mimeType: string): Promise<JsonObject> {
    const { store, ...ref } = refIn(json) as NonNullable<ReturnType<typeof refIn>>;
    const [source, target] = [
      filesAt(this.#address, this.#sourceNonce).in(store),
      filesAt(this.#address, this.#nonce).in(store),
    ];
    try {
      const isRead = this.isSearching && mayBeText(mimeType);
      const { data, ...changes } = this.#withoutText(
        name,
        mimeType,
        isRead ? (await source.read(ref)).toString('base64') : '',
      );
      if (typeof data !== 'string') return await source.copyTo(target, [ref]).then(() => ({}));
      const { size, ...written } = await target.write(Buffer.from(data, 'base64'));
      return { ...changes, file: { store, ...written } };
    } catch (error) {
      if (error instanceof LostObjectError) return {};
      throw error;
    }
  }
}
