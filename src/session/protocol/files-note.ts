/** The keys, in a namespace's own data, under which an embedded server says where its file store is. */
export const FILES_NOTE = { path: 'longloop.files.path', id: 'longloop.files.id' } as const;
