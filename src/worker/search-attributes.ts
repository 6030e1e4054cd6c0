import { isGrpcServiceError } from '@temporalio/client';
import { LongloopError } from '../session/errors.js';
import { SEARCH_ATTRIBUTES } from '../session/views/search-attributes.js';
import { withClient, type Place } from './server.js';

const INVALID_ARGUMENT = 3;

/** A session that sets an attribute which the namespace lacks fails every workflow task, so the worker refuses to start. */
export async function refuseUnregistered(place: Place): Promise<void> {
  const attributes = Object.values(SEARCH_ATTRIBUTES);
  try {
    // A query, since Temporal Cloud does not let a worker list the attributes.
    await withClient(place, (client) =>
      client.workflow.count(attributes.map(({ name }) => `${name} = 'any'`).join(' AND ')),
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
  }
}
