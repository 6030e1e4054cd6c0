import type { ConnectionOptions } from '@temporalio/client';

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];

const CANCELLED = 1;

/**
 * Closing a gRPC channel leaves its requests running, so a long poll would go on for up to a minute, and its caller would
 * then fail in some later test. `interceptor`, which goes after the one that retries, lets `cancelAll` end them at once.
 */
export function openCalls(): { interceptor: Interceptor; cancelAll: () => void } {
  const calls = new Set<ReturnType<Parameters<Interceptor>[1]>>();
  return {
    interceptor(options, nextCall) {
      const call = nextCall(options);
      const start = call.start.bind(call);
      call.start = (metadata, listener) => {
        calls.add(call);
        start(metadata, {
          onReceiveMetadata: (received) => listener?.onReceiveMetadata?.(received),
          onReceiveMessage: (message) => listener?.onReceiveMessage?.(message),
          onReceiveStatus(status) {
            calls.delete(call);
            listener?.onReceiveStatus?.(status);
          },
        });
      };
      // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- gRPC uses only its interface, and the client package does not export the class
      return call as ReturnType<Interceptor>;
    },
    cancelAll() {
      // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the client package does not export the enum
      for (const call of calls) call.cancelWithStatus(CANCELLED, 'The connection was closed.');
    },
  };
}
