// Reads every state, and submits a notification, with the types that openapi-typescript made.

import createClient from "openapi-fetch";
import type { components, paths, webhooks } from "./didsend.mjs";

declare const process: { argv: string[] };
type State = components["schemas"]["State"];
type SentEvent =
  webhooks["notification.sent"]["post"]["requestBody"]["content"]["application/json"];

// This compiles only if the document lists exactly these states, and events have them too.
const states: Record<SentEvent["data"]["state"], State> = {
  FAILED: "FAILED",
  PENDING: "PENDING",
  PREPARED: "PREPARED",
  SENDING: "SENDING",
  SENT: "SENT",
  SKIPPED: "SKIPPED",
  UNKNOWN: "UNKNOWN",
};

const client = createClient<paths>({ baseUrl: process.argv[2] });
const read = [];
for (const id of Object.values(states)) {
  const { data } = await client.GET("/v1/notifications/{id}", { params: { path: { id } } });
  read.push(data?.state);
}
console.log(read.join(" "));

const { data: page } = await client.GET("/v1/notifications");
const listed = typeof page === "object" ? page.items.map((record) => record.state) : [];
console.log(listed.sort().join(" "));

await client.POST("/v1/notifications", { body: { id: "own", to: "+15550100", body: "Hello" } });
