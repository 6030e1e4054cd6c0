import type { Connection } from '@temporalio/client';
import { SEARCH_ATTRIBUTES } from '../session/views/search-attributes.js';

/** Temporal's `IndexedValueType`, which the client does not export. */
const VALUE_TYPES = { KEYWORD: 2, KEYWORD_LIST: 7 };

/** Adds longloop's search attributes to a namespace, unless it has them. They cost nothing until a worker opts in. */
export async function registerSearchAttributes({ operatorService }: Connection, namespace: string): Promise<void> {
  const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
  const missing = Object.values(SEARCH_ATTRIBUTES).filter(({ name }) => !(name in customAttributes));
  if (missing.length === 0) return;
  const searchAttributes = Object.fromEntries(missing.map(({ name, type }) => [name, VALUE_TYPES[type]]));
  await operatorService.addSearchAttributes({ namespace, searchAttributes });
}
