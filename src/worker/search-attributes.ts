import { Client, isGrpcServiceError } from '@temporalio/client';
import { NativeConnection, type WorkerOptions } from '@temporalio/worker';
import { LongloopError } from '../session/errors.js';
import { SEARCH_ATTRIBUTES } from '../session/views/search-attributes.js';

const INVALID_ARGUMENT = 3;

/** A session that sets an attribute which the namespace lacks fails every workflow task, so the worker refuses to start. */
export async function refuseUnregistered({
  connection,
  namespace,
}: Pick<WorkerOptions, 'connection' | 'namespace'>): Promise<void> {
  const attributes = Object.values(SEARCH_ATTRIBUTES);
  const used = connection ?? (await NativeConnection.connect());
  try {
    // A query, since Temporal Cloud does not let a worker list the attributes.
    await new Client({ connection: used, namespace }).workflow.count(
      attributes.map(({ name }) => `${name} = 'any'`).join(' AND '),
    );
  } catch (error) {
    const { cause } = error as Error;
    if (!isGrpcServiceError(cause) || (cause.code as number) !== INVALID_ARGUMENT) throw error;
    const names = attributes
      .map(({ name, type }) => `${name} (${type === 'KEYWORD' ? 'Keyword' : 'KeywordList'})`)
      .join(', ');
    throw new LongloopError(
      'invalid_input',
      `searchAttributes: register ${names} in the namespace, or leave the option out.`,
      { cause },
    );
  } finally {
    if (!connection) await used.close();
  }
}
