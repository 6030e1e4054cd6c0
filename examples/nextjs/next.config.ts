import type { NextConfig } from 'next';

// longloop needs no setting here. This one makes a folder that can be copied to a server.
export default { output: 'standalone' } satisfies NextConfig;
