/** The weight of the newest request in the running mean. */
const WEIGHT = 0.2;
/** A server that answers within this many times its best is not taken to be congested. */
const USUAL_SPREAD = 3;

/** Tells from the times of requests how long they queue at one server. The distance to the server does not count. */
export class Congestion {
  #bestMs = Infinity;
  #meanMs = 0;

  note(requestMs: number): void {
    this.#bestMs = Math.min(this.#bestMs, Math.max(1, requestMs));
    this.#meanMs += WEIGHT * (requestMs - this.#meanMs);
  }

  get queueMs(): number {
    return Math.max(0, this.#meanMs - USUAL_SPREAD * this.#bestMs);
  }
}
