// FROZEN: see rules.ts. These ids are stored, and they name workflows and effects outside the session.

import { digestJson, digestText } from '../../messages/digest.js';
import { wellFormedJson } from '../../messages/text.js';
import type { Json, JsonObject } from '../../messages/values.js';

/** 128 bits of SHA-256, in hex. */
export function shortDigest(text: string): string {
  return digestText(text).slice(0, 32);
}

export function receiptKey(id: string): string {
  return digestText(id).slice(0, 20);
}

export function fingerprintPrefix(fingerprint: string): string {
  return fingerprint.slice(0, 12);
}

/** The idempotency key of a call. It never depends on the provider's call id, which may repeat. */
export function callKey({ key }: { readonly key: string }, call: number): string {
  return shortDigest(`${key}/${call}`);
}

/** A nonce begins with a digest of the root session's id, so that a deletion finds what any of its delegates left. */
export function newNonce(root: string, random: string): string {
  return shortDigest(root).slice(0, 12) + shortDigest(random).slice(0, 20);
}

/** The nonce of an erasure's copy of a log also says which log that was, so that an abandoned copy goes when the log does. */
export function copyNonce(root: string, source: string, random: string): string {
  return familyOf(newNonce(root, '')) + shortDigest(source).slice(0, 8) + shortDigest(random).slice(0, 12);
}

export function isCopyOf(nonce: string, source: string): boolean {
  return nonce.slice(12, 20) === shortDigest(source).slice(0, 8);
}

export function familyOf(nonce: string): string {
  return nonce.slice(0, 12);
}

function familyIdPrefix(kind: 'segment' | 'delegate' | 'work', nonce: string): string {
  return `longloop-${kind}-${shortDigest(familyOf(nonce)).slice(0, 16)}-`;
}

/** The start of the workflow ids of one incarnation's segments, delegates, or other work: see `workId`. */
export function ownedIdPrefix(kind: 'segment' | 'delegate' | 'work', nonce: string): string {
  return `${familyIdPrefix(kind, nonce)}${shortDigest(nonce).slice(0, 16)}-`;
}

/** The start of `ownedIdPrefix` for every incarnation of a root session, and for all delegates below them. */
export function familyPrefix(kind: 'segment' | 'delegate' | 'work', root: string): string {
  return familyIdPrefix(kind, newNonce(root, ''));
}

/** Gives the start of the id of the team's workflow that a `loopWork` runs, from the start of its own. */
export function jobIdPrefix(workIdPrefix: string): string {
  return workIdPrefix.replace('longloop-work-', 'longloop-job-');
}

export function jobId(work: string): string {
  return `${jobIdPrefix(work)}-run`;
}

export function contextDigest(context: Json | undefined): string {
  return digestJson(wellFormedJson(context ?? null)).slice(0, 32);
}

export function messageSignature(message: JsonObject): string {
  return shortDigest(JSON.stringify(message)).slice(0, 16);
}

/** The id of the request that follows `earlier` others about one call. */
export function requestId(key: string, earlier: number): string {
  return shortDigest(`${key}/${earlier}`).slice(0, 16);
}

/** The idempotency key of a call's run, or of its nth wake. */
export function attemptKey(turn: { readonly key: string }, call: number, wake = 0): string {
  return wake === 0 ? callKey(turn, call) : shortDigest(`${callKey(turn, call)}/wake/${wake}`);
}

/** The id of the workflow that runs the workflow or activity which a wait is for. */
export function workId(nonce: string, wait: string): string {
  return ownedIdPrefix('work', nonce) + wait;
}

/** The id of the workflow that keeps the result of an attempt which ended after its session had. */
export function lateResultId(nonce: string, key: string): string {
  return `${ownedIdPrefix('work', nonce)}late-${key}`;
}

/** The id of the activity to which the worker of a detached attempt sends its heartbeats. */
export function attendanceId(key: string): string {
  return `detached-${key}`;
}

/** The id of the `message` of the start input, for the `reply` query. */
export const START_MESSAGE_ID = 'start';

/** Tells a repeat of a verdict from one with other contents. The order of keys does not count. */
export function verdictSignature(contents: Json): string {
  return digestJson(wellFormedJson(contents)).slice(0, 16);
}

/** The idempotency key with which `onReply` or `onRequest` is called. */
export function deliveryKey(
  nonce: string,
  { entry, id, key }: { readonly entry: { readonly digest: string }; readonly id: string; readonly key?: string },
): string {
  return key ?? shortDigest(`${nonce}/${entry.digest}/${id}`);
}
