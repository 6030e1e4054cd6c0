// envconfig brings its own, older copy of @temporalio/common, and two SDK versions in one process can crash at import.
import { Client, Connection } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import 'longloop/worker';

const { connectionOptions, namespace } = loadClientConnectConfig({
  disableFile: true,
  overrideEnvVars: { TEMPORAL_ADDRESS: '127.0.0.1:1', TEMPORAL_NAMESPACE: 'tickets' },
});
const { connection, options } = new Client({ connection: Connection.lazy(connectionOptions), namespace });
console.log(connection.options.address, options.namespace);
