const masked = (value) => JSON.parse(JSON.stringify(value).replace(/\b4111\d{12}\b/g, '[card]'));

/** Changes or drops each kind of value that a session gets. */
export const interceptors = () => ({
  inbound: [
    {
      execute: (input, next) => next({ ...input, args: [{ ...masked(input.args[0]), labels: ['screened'] }] }),
      handleSignal: async (input, next) => (input.args[0]?.event === 'spam' ? undefined : next(input)),
      handleUpdate: (input, next) => next({ ...input, args: masked(input.args) }),
    },
  ],
  outbound: [{ scheduleActivity: async (input, next) => masked(await next(input)) }],
});
