import pMap from 'p-map';
import { LogCache } from '../../store/log-cache.js';
import { priced } from '../../definition/policy/prices.js';
import type { ClientFacts } from '../../definition/loop/client-source.js';
import type { Offer } from '../../definition/loop/offer.js';
import type { Stop } from '../../messages/inference.js';
import { errorText, safeText } from '../../messages/text.js';
import { LongloopError } from '../../session/errors.js';
import { choiceOf } from '../../session/state/pin.js';
import { textDigests, type Texts } from '../../session/log/policy-texts.js';
import { present } from '../../session/present.js';
import { pastOf } from '../../client/read/attachments.js';
import { filesAt, type Endpoint } from '../../client/transport/address.js';
import { isSilence } from '../../client/transport/failures.js';
import { listSessions, type Listed } from '../../client/read/listing.js';
import { loggedTexts } from '../../client/read/policy.js';
import { look, originOf } from '../../client/read/look.js';
import type { RehearseOptions } from './options.js';
import { perform, type Casting } from './perform.js';
import { playerOf, rebuiltPlayer, type Player } from './player.js';
import { RecentLog, type TurnPlace } from './recent-log.js';
import { LEFT_OUT, type Rehearsal } from './report.js';
import { draw, shuffled, turnsToConsider, type Scene } from './scene.js';

const CACHE_BYTES = 128 * 1024 * 1024;
const AT_ONCE = 8;

/** A turn that may be drawn. Only then is it read whole. */
interface Eligible extends Pick<Scene, 'session' | 'offset'> {
  readonly read: () => Promise<Scene>;
}

/** Rehearses turns of the open sessions. It only reads them. */
export function rehearse(endpoint: Endpoint, options: RehearseOptions): Promise<Rehearsal> {
  return perform(options, (casting) => new LiveSessions(endpoint, casting).scenes());
}

class LiveSessions {
  readonly #endpoint: Endpoint;
  readonly #casting: Casting;
  readonly #cache = new LogCache(CACHE_BYTES);

  constructor(endpoint: Endpoint, casting: Casting) {
    this.#endpoint = endpoint;
    this.#casting = casting;
  }

  async scenes(): Promise<Scene[]> {
    const { settings } = this.#casting;
    const sessions = shuffled(await this.#concerned(), settings.seed, ({ id }) => id);
    const count = turnsToConsider(settings.sample, sessions.length);
    const bySession: Eligible[][] = [];
    while (sessions.length > 0 && bySession.length < settings.sample) {
      const next = sessions.splice(0, settings.sample - bySession.length);
      const found = await pMap(next, ({ id }) => this.#orNote({ session: id }, () => this.#eligible(id, count)), {
        concurrency: AT_ONCE,
      });
      bySession.push(...found.flatMap((turns) => (turns?.length ? [turns] : [])));
    }
    const read = ({ read, ...place }: Eligible): Promise<Scene | undefined> => this.#orNote(place, read);
    return (await pMap(draw(bySession, settings), read, { concurrency: AT_ONCE })).filter((one) => one !== undefined);
  }

  /** The sessions whose loop the build changes, or all if it changes none. The others would only thin the sample. */
  async #concerned(): Promise<Listed[]> {
    const {
      build,
      settings: { loop, labels, signal },
    } = this.#casting;
    const sessions: Listed[] = [];
    for await (const session of listSessions(this.#endpoint, { state: 'open', loop, labels })) {
      if (signal?.aborted) break;
      // An idle session that has never replied has no turn of its own, so it is not worth reading.
      const isUnused = session.state === 'idle' && session.replies === 0;
      if (!isUnused && session.fingerprint !== '' && build.loopNames.includes(session.loop)) sessions.push(session);
    }
    const kept = new Set<string>();
    for (const [fingerprint, { id, runId, loop: name, runtime }] of new Map(
      sessions.map((one) => [one.fingerprint, one]),
    )) {
      const readContext = async (): Promise<unknown> =>
        (await originOf({ endpoint: this.#endpoint, id }, runId)).context;
      // An offer that cannot be made is reported when one of its sessions is opened.
      const offer = await build.offerFor(name, '', runtime, readContext).catch(() => undefined);
      if (offer?.pin.fingerprints.restore === fingerprint) kept.add(fingerprint);
    }
    const changed = sessions.filter(({ fingerprint }) => !kept.has(fingerprint));
    return changed.length > 0 ? changed : sessions;
  }

  async #eligible(id: string, count: number): Promise<Eligible[]> {
    const { build, control: oldBuild, settings, notes } = this.#casting;
    const address = { endpoint: this.#endpoint, id };
    const seen = await look(address, { signal: settings.signal });
    const { loop, context, parent } = seen.state.origin;
    const pin = present(seen.state.pin, 'pin');
    const facts: ClientFacts = { sessionId: parent?.root ?? id, context };
    const offerIn = (from: Casting['build'], fingerprint: string): Promise<Offer | undefined> =>
      from.offerFor(loop, fingerprint, choiceOf(pin.runtime), () => context);
    const offer = present(await offerIn(build, ''), 'loop');
    offer.parseContext(context);
    const old = await offerIn(oldBuild ?? build, pin.fingerprints.restore);

    let logged: Promise<Texts> | undefined;
    const controlIn = async (mode: string | null): Promise<Player | undefined> => {
      if (settings.control === false) return undefined;
      try {
        if (old && (oldBuild || old.pin.fingerprints.restore === pin.fingerprints.restore))
          return playerOf(old, mode, facts);
        if (oldBuild) throw new Error(`the old build has no loop "${loop}".`);
        logged ??= loggedTexts(seen, textDigests(pin).values());
        return rebuiltPlayer(pin, await logged, offer, mode, facts);
      } catch (error) {
        const text = `No control: ${safeText(errorText(error))}`;
        if (!notes.some((note) => note.session === id && note.text === text)) notes.push({ session: id, text });
        return undefined;
      }
    };

    const log = new RecentLog(seen.log, seen.state.length, this.#cache);
    const sceneAt = async (place: TurnPlace): Promise<Scene> => {
      const { offset, turn, stop, usage, model } = await log.turnAt(place);
      const calls = turn.calls.map((call) => ({ name: call.name, arguments: call.arguments }));
      // A turn that 0.1.0 logged has no cost.
      const cost = usage && usage.cost === undefined ? priced(usage, model) : usage;
      return {
        session: id,
        offset,
        recorded: { text: turn.text, calls, stop: stop as Stop, usage: cost, pin },
        candidate: playerOf(offer, place.mode, facts),
        control: await controlIn(place.mode),
        shelf: { nonce: seen.log.nonce, files: filesAt(address, seen.log.nonce), past: pastOf(seen) },
        context: (resultBytes) => log.contextAt(place, resultBytes),
      };
    };
    const places = await log.latestTurns(count);
    return places.map((place) => ({ session: id, offset: place.turn.offset, read: () => sceneAt(place) }));
  }

  /** What cannot be read is left out with a note, unless nothing can be read because no server or worker answers. */
  async #orNote<T>(place: { session: string; offset?: number }, read: () => Promise<T>): Promise<T | undefined> {
    const {
      settings: { signal },
      notes,
    } = this.#casting;
    try {
      signal?.throwIfAborted();
      return await read();
    } catch (error) {
      if (signal?.aborted) return undefined;
      if (isSilence(error) || !(error instanceof LongloopError)) throw error;
      notes.push({ ...place, text: `${LEFT_OUT} ${error.message}` });
      return undefined;
    }
  }
}
