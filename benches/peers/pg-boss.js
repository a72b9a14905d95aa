// Sends with pg-boss. Each completed job stays in its table, with the vendor's reply.

import { PgBoss } from "pg-boss";
import { main } from "./common.js";

/** @import { Job, JobResult } from "pg-boss" */
/** @import { Send, Sms } from "./common.js" */

const QUEUE = "sms";
// With several workers, one batch is being sent while another is fetched or completed.
const WORKERS = 4;

await main({
  async load(databaseUrl, batches) {
    const boss = await new PgBoss(databaseUrl).start();
    await boss.createQueue(QUEUE);
    for (const batch of batches) {
      const jobs = batch.map((data) => ({ data }));
      await boss.insert(QUEUE, jobs);
    }
    await boss.stop();
  },

  async work(databaseUrl, send, inFlight) {
    const boss = await new PgBoss(databaseUrl).start();
    const options = /** @type {const} */ ({
      localConcurrency: WORKERS,
      batchSize: Math.ceil(inFlight / WORKERS),
      // Without this, a worker waits out its polling interval after each batch.
      burstWhenBatchFull: true,
      // Without this, one failed call would have its whole batch sent again.
      perJobResults: true,
    });
    await boss.work(QUEUE, options, (/** @type {Job<Sms>[]} */ jobs) =>
      Promise.all(jobs.map((job) => runJob(job, send))),
    );
  },
});

/**
 * @param {Job<Sms>} job
 * @param {Send} send
 * @returns {Promise<JobResult>}
 */
async function runJob({ id, data }, send) {
  try {
    return { id, status: "completed", output: await send(data) };
  } catch (error) {
    return { id, status: "failed", output: error };
  }
}
