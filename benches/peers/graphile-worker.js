// Sends with Graphile Worker. It deletes each completed job, and keeps no reply.

import { makeWorkerUtils, run } from "graphile-worker";
import { main } from "./common.js";

/** @import { Sms } from "./common.js" */

const PREFETCH = 500;

await main({
  async load(connectionString, batches) {
    const utils = await makeWorkerUtils({ connectionString });
    await utils.migrate();
    for (const batch of batches) {
      await utils.addJobs(batch.map((payload) => ({ identifier: "sms", payload })));
    }
    await utils.release();
  },

  async work(connectionString, send, inFlight) {
    const worker = {
      connectionString,
      concurrentJobs: inFlight,
      maxPoolSize: 25,
      // These fetch and complete jobs in batches. By default each job has statements of its own.
      localQueue: { size: inFlight + PREFETCH },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    };
    /** @param {unknown} payload */
    const sms = async (payload) => {
      await send(/** @type {Sms} */ (payload));
    };
    const runner = await run({ preset: { worker }, taskList: { sms } });
    await runner.promise;
  },
});
