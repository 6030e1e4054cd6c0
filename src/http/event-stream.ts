/** One server-sent event. `data` is written as JSON, unless it is a string, which must then be one line. */
export interface Frame {
  readonly id?: number;
  readonly data: unknown;
}

interface StreamOptions {
  /** Aborts when the caller has gone. */
  readonly signal: AbortSignal;
  /** Gives the last frame, if `frames` throws. */
  readonly onError: (error: unknown) => Frame;
  readonly headers?: Record<string, string>;
  /** A quiet stream gets a comment this often, so that proxies keep it open and readers can tell that it lives. */
  readonly keepAliveMs?: number;
  /** A reader that takes nothing for this long is dropped. */
  readonly stallMs?: number;
}

/** A large frame is written in pieces, so that a slow reader that makes progress is not taken for a stalled one. */
const PIECE_BYTES = 64 * 1024;
const KEEP_ALIVE = ':\n\n';

function frameText({ id, data }: Frame): string {
  return `${id === undefined ? '' : `id: ${id}\n`}data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`;
}

/**
 * Answers with server-sent events. The next frame is made only when the reader has taken the last, so a slow reader
 * holds one frame at most. The signal that `frames` gets aborts when the reader leaves or is dropped.
 */
export function eventStream(
  frames: (signal: AbortSignal) => AsyncIterable<Frame> | Iterable<Frame>,
  options: StreamOptions,
): Response {
  const { signal, onError, headers, keepAliveMs = 15_000, stallMs = 30_000 } = options;
  const stop = new AbortController();
  const encoder = new TextEncoder();
  let timer: NodeJS.Timeout | undefined;
  let isMaking = false;

  async function* pieces(): AsyncGenerator<Uint8Array> {
    // The first bytes make every server and proxy send the headers at once.
    yield encoder.encode(KEEP_ALIVE);
    try {
      for await (const frame of frames(stop.signal)) {
        const bytes = encoder.encode(frameText(frame));
        for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
      }
    } catch (error) {
      if (!stop.signal.aborted) yield encoder.encode(frameText(onError(error)));
    }
  }
  const source = pieces();

  function end(): void {
    clearTimeout(timer);
    signal.removeEventListener('abort', end);
    stop.abort();
    source.return(undefined).catch(() => undefined);
  }
  signal.addEventListener('abort', end);

  /** While we make a frame, a wanting reader gets comments. Otherwise it is the reader's turn, and it has a limit. */
  function pace(controller: ReadableStreamDefaultController<Uint8Array>): void {
    clearTimeout(timer);
    const tick = (): void => {
      if (isMaking && controller.desiredSize === 0) {
        controller.enqueue(encoder.encode(KEEP_ALIVE));
        pace(controller);
        return;
      }
      end();
      controller.error(new Error('An event stream was dropped, because its reader had stopped reading.'));
    };
    timer = setTimeout(tick, isMaking ? keepAliveMs : stallMs).unref();
  }

  const body = new ReadableStream<Uint8Array>(
    {
      start: pace,
      async pull(controller) {
        isMaking = true;
        pace(controller);
        const next = await source.next();
        isMaking = false;
        if (next.done || stop.signal.aborted) {
          end();
          // If the stream was cancelled or dropped, this throws, and the stream ignores that.
          controller.close();
        } else {
          controller.enqueue(next.value);
          pace(controller);
        }
      },
      cancel: end,
    },
    { highWaterMark: 0 },
  );
  // The reader may have left while its request was being checked.
  if (signal.aborted) end();
  return new Response(body, {
    headers: { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no', ...headers },
  });
}
