openapi: 3.1.0
info:
  title: WeirMQ
  version: "1"
  description: |
    Any instance answers for the whole cluster. A destination is written `queue://NAME` or `topic://NAME`, and a
    bare name is a queue. Listings, traces and browsing show only what the user may read. Changes need the admin right
    and, under `--admin-group`, that group; sending and receiving are no changes.
    Times are RFC 3339. An empty list is `[]`; other fields that are not `required` are left out when they are empty.
security: [{basic: []}, {}]
paths:
  /:
    get: {summary: The console., responses: {"200": {description: Its page.}}}
  /healthz:
    get: {summary: The process lives., security: [], responses: {"200": {description: It does.}}}
  /readyz:
    get: {summary: The instance can serve clients., security: [], responses: {"200": {description: It can.}, "503": {description: Why it cannot.}}}
  /metrics:
    get: {summary: This instance's metrics., responses: {"200": {description: Prometheus text.}}}
  /stomp:
    get: {summary: STOMP over WebSocket. The login is in the CONNECT frame., security: [], responses: {"101": {description: Upgraded.}}}
  /api/v1/openapi.yaml:
    get: {summary: This file., responses: {"200": {description: YAML.}}}
  /api/v1/me:
    get:
      summary: Who is logged in, what they may do, and the release of the instance that answers.
      parameters: [{$ref: "#/components/parameters/destination"}]
      responses:
        "200": {description: The caller., content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/overview:
    get:
      summary: Totals, store requests and the estimated cost.
      responses:
        "200": {description: The overview., content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/destinations:
    get:
      summary: Queues and topics with their figures.
      parameters:
        - {name: destination, in: query, description: A name or wildcard pattern., schema: {type: string}}
        - {name: search, in: query, description: "Part of the name, in any letter case.", schema: {type: string}}
        - {name: kind, in: query, schema: {enum: [queue, topic, temp-queue, temp-topic]}}
        - {name: sort, in: query, description: Figures sort largest first., schema: {enum: [name, waiting, age, enqueued, stored], default: name}}
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                required: [total, items]
                properties: {total: {type: integer}, items: {type: array, items: {$ref: "#/components/schemas/Destination"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Create a destination.
      parameters: [{$ref: "#/components/parameters/destination"}]
      responses: {"204": {description: It exists.}, default: {$ref: "#/components/responses/Error"}}
    delete:
      summary: Delete a destination that has no consumers, with its messages and idle durable subscriptions.
      parameters: [{$ref: "#/components/parameters/destination"}, {$ref: "#/components/parameters/dryRun"}]
      responses: {"204": {description: Deleted.}, "200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/destinations/pause:
    post:
      summary: Stop a queue's dispatch until it is resumed. It needs storage format 2.
      parameters: [{$ref: "#/components/parameters/destination"}]
      responses: {"204": {description: Paused and durable.}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/destinations/resume:
    post:
      summary: Restart a paused queue's dispatch.
      parameters: [{$ref: "#/components/parameters/destination"}]
      responses: {"204": {description: It dispatches.}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/connections:
    get:
      summary: The clients of all instances. Other users' need the read right on all queues and topics.
      parameters:
        - {name: id, in: query, description: A connection's id., schema: {type: string}}
        - {name: clientId, in: query, schema: {type: string}}
        - {name: user, in: query, schema: {type: string}}
        - {name: protocol, in: query, schema: {type: string}, example: stomp}
        - {name: instance, in: query, schema: {type: string}}
        - {name: destination, in: query, description: "A name or pattern that it consumes from, has a producer for or has last sent to.", schema: {type: string}}
        - {name: search, in: query, description: "Part of the id, client id, user or address, in any letter case.", schema: {type: string}}
        - {name: sort, in: query, description: Largest first., schema: {enum: [age, sendRate, sendByteRate, deliveryRate, inFlight, held], default: age}}
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                required: [total, items]
                properties: {total: {type: integer}, items: {type: array, items: {$ref: "#/components/schemas/Connection"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Close the connections that match all that is given. Their messages return. It needs the admin and read rights on all queues and topics.
      parameters:
        - {name: id, in: query, description: A connection's id., schema: {type: string}}
        - {name: clientId, in: query, schema: {type: string}}
        - {name: user, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/dryRun"
      responses:
        "200":
          description: Closed.
          content:
            application/json:
              schema:
                required: [count, connections]
                properties:
                  count: {type: integer}
                  skipped: {type: integer, description: Matching connections that stay open.}
                  reason: {type: string}
                  inFlight: {type: integer, description: Messages that have returned.}
                  connections: {type: array, description: "The first 100, as they were.", items: {$ref: "#/components/schemas/Connection"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/changes:
    get:
      summary: The changes that are under way on any instance. Other users' need the read right on all queues and topics.
      responses:
        "200":
          description: All of them, oldest first.
          content:
            application/json:
              schema:
                required: [total, items]
                properties:
                  total: {type: integer}
                  items: {type: array, items: {$ref: "#/components/schemas/Change"}}
                  warning: {type: string, description: Which instances did not answer.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Stop a change after its current step. Its own request then answers with `cancelled` and the count.
      parameters: [{name: id, in: query, required: true, schema: {type: string}}]
      responses: {"204": {description: It is stopping.}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/consumers:
    get:
      summary: Consumers, of all destinations or of one.
      parameters: [{$ref: "#/components/parameters/destination"}, {$ref: "#/components/parameters/offset"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                required: [total, items]
                properties: {total: {type: integer}, items: {type: array, items: {$ref: "#/components/schemas/Consumer"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/routes:
    get:
      summary: The configured routes, the edges that lead on from them, and those that messages have taken since this owner took over.
      parameters: [{$ref: "#/components/parameters/offset"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                required: [total, items]
                properties:
                  total: {type: integer}
                  items: {type: array, items: {$ref: "#/components/schemas/Route"}}
                  hidden: {type: integer, description: Routes that are left out because the user may not read one of their ends.}
                  hiddenFrom: {type: array, items: {type: string}, description: "The sources of those, where the user may read them."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mqtt/sessions:
    get:
      summary: What is kept for MQTT clients. A user who may not read everything sees only their own.
      parameters:
        - {name: search, in: query, description: "Part of the client id, in any letter case.", schema: {type: string}}
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                required: [total, items]
                properties: {total: {type: integer}, items: {type: array, items: {$ref: "#/components/schemas/MQTTSession"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/bridges:
    get:
      summary: The bridges to other brokers, open or not, on all instances.
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                required: [total, items]
                properties:
                  total: {type: integer}
                  items: {type: array, items: {$ref: "#/components/schemas/Bridge"}}
                  warning: {type: string, description: Which instances did not answer.}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/subscriptions:
    get:
      summary: Durable subscriptions.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/clientId"
        - $ref: "#/components/parameters/subscription"
        - {name: search, in: query, description: "Part of the client id, name or topic, in any letter case.", schema: {type: string}}
        - {name: sort, in: query, description: Figures sort largest first., schema: {enum: [name, waiting, age, stored], default: name}}
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                required: [total, items]
                properties: {total: {type: integer}, items: {type: array, items: {$ref: "#/components/schemas/Subscription"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete an idle durable subscription with its messages.
      parameters: [{$ref: "#/components/parameters/clientId"}, {$ref: "#/components/parameters/subscription"}, {$ref: "#/components/parameters/dryRun"}]
      responses: {"204": {description: Deleted.}, "200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/instances:
    get:
      summary: The instances, the owner first.
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                required: [total, items]
                properties: {total: {type: integer}, items: {type: array, items: {$ref: "#/components/schemas/Instance"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/usage:
    get:
      summary: What keeps the bucket's bytes, largest first.
      parameters: [{$ref: "#/components/parameters/offset"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                required: [storedBytes, total, items]
                properties:
                  storedBytes: {type: integer, description: Without the history.}
                  history: {$ref: "#/components/schemas/HistoryStatus"}
                  total: {type: integer}
                  items: {type: array, items: {$ref: "#/components/schemas/Holding"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/messages:
    get:
      summary: Browse a queue or a durable subscription, oldest first, without consuming.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/clientId"
        - $ref: "#/components/parameters/subscription"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/entry"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/maxBody"
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Send a message. It needs the write right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}}
      responses:
        "200":
          description: Confirmed.
          content:
            application/json:
              schema:
                required: [id]
                properties:
                  id: {type: string}
                  traceId: {type: string}
                  reached:
                    description: Absent if the owner changed during the send.
                    properties:
                      holders: {type: integer, description: The queues and subscribers that got it.}
                      scheduled: {type: boolean}
                      retained: {type: boolean, description: A topic keeps it for later subscribers.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete one waiting message.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/clientId"
        - $ref: "#/components/parameters/subscription"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/entry"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/through"
        - $ref: "#/components/parameters/change"
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/messages/purge:
    post:
      summary: Delete the waiting messages, or those that a selector matches. What consumers hold stays.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/clientId"
        - $ref: "#/components/parameters/subscription"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/through"
        - $ref: "#/components/parameters/change"
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/messages/move:
    post:
      summary: Move waiting messages to another destination, through its routes. Each batch is atomic.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/clientId"
        - $ref: "#/components/parameters/subscription"
        - {name: to, in: query, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/entry"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/through"
        - $ref: "#/components/parameters/change"
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/messages/retry:
    post:
      summary: Move dead letters back to the queue or durable subscription that they came from.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/entry"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/through"
        - $ref: "#/components/parameters/change"
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/schedule:
    get:
      summary: Browse the messages that wait for their time. Each has `due`.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/entry"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/maxBody"
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Remove scheduled messages by entry, id, destination or selector, or all of them.
      parameters:
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/entry"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/through"
        - $ref: "#/components/parameters/change"
        - {name: all, in: query, description: "Needed when nothing else is given, and for an id that several messages have.", schema: {type: boolean}}
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/explain:
    post:
      summary: Where a message would go. Nothing is sent, created or changed.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}}
      responses:
        "200": {description: The way., content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/why:
    get:
      summary: Why a destination's messages are waiting.
      parameters: [{$ref: "#/components/parameters/destination"}]
      responses:
        "200": {description: The reasons., content: {application/json: {schema: {$ref: "#/components/schemas/Diagnosis"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/traces:
    get:
      summary: The first spans of the latest traces, newest first. With a destination, the spans in which messages came there.
      parameters:
        - {name: id, in: query, description: "Makes it the next route, for an id that a path cannot have, such as `..`.", schema: {type: string}}
        - {name: of, in: query, description: "Messages, or the broker's own work such as checkpoints.", schema: {enum: [messages, work], default: messages}}
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/limit"
      responses: {"200": {$ref: "#/components/responses/Spans"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/traces/{id}:
    get:
      summary: A message's life, from the history and from the spans that the instances still have.
      parameters: [{name: id, in: path, required: true, description: "A trace, message or correlation id.", schema: {type: string}}]
      responses:
        "200": {description: What is known., content: {application/json: {schema: {$ref: "#/components/schemas/Trace"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/history:
    get:
      summary: Search the history. It answers 409 while none is kept.
      parameters:
        - {name: destination, in: query, description: "A name or pattern: where a message was sent, or a holder that gained or lost it.", schema: {type: string}}
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - {name: event, in: query, description: "Events, with commas between.", schema: {type: string}, example: "expired,dead-lettered"}
        - $ref: "#/components/parameters/selector"
        - {name: order, in: query, description: Which come first., schema: {enum: [oldest, newest], default: oldest}}
        - $ref: "#/components/parameters/after"
        - {name: limit, in: query, schema: {type: integer, default: 100, minimum: 1, maximum: 10000}}
        - $ref: "#/components/parameters/maxBody"
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/history/replay:
    post:
      summary: Send messages of the history again, in their first order. What an earlier replay sent to the same place is left out.
      parameters:
        - {name: destination, in: query, required: true, description: One queue or topic., schema: {type: string}}
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - name: event
          in: query
          description: The event that picks the messages, and that the times apply to. Without it, accepted and unrouted.
          schema: {enum: [accepted, unrouted, acknowledged, expired, dead-lettered, moved, purged]}
        - $ref: "#/components/parameters/selector"
        - {name: to, in: query, description: "A destination, whose routes apply. Without it, the holders that had each message.", schema: {type: string}}
        - {name: again, in: query, description: "A time. Replays before it are disregarded, so their messages are sent once more.", schema: {type: string}}
        - {name: dryRun, in: query, description: Only count., schema: {type: boolean}}
      responses:
        "200":
          description: "JSON Lines with the tally so far. The last has `done` or `error`. A client that hangs up stops the replay."
          content: {application/jsonl: {schema: {$ref: "#/components/schemas/Tally"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/export:
    get:
      summary: Destinations, durable subscriptions, their messages, the schedule and retained messages. Nothing is consumed.
      parameters: [{$ref: "#/components/parameters/destination"}]
      responses:
        "200": {description: "JSON Lines, of which the last is `end`.", content: {application/jsonl: {schema: {$ref: "#/components/schemas/Line"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/import:
    post:
      summary: Add what an export holds, apart from messages that their place already has. An error names the line, and all lines before it are imported.
      parameters:
        - {name: firstLine, in: query, description: The number of the body's first line in its file., schema: {type: integer, default: 1}}
        - {name: destination, in: query, description: Only the lines of this name or pattern., schema: {type: string}}
        - {name: run, in: query, description: "A random id for all requests of one file, so that each place is read only once.", schema: {type: string}}
        - {name: duplicates, in: query, description: Skip nothing., schema: {enum: ["true"]}}
      requestBody: {required: true, content: {application/jsonl: {schema: {$ref: "#/components/schemas/Line"}}}}
      responses:
        "200": {description: What was added., content: {application/json: {schema: {$ref: "#/components/schemas/Counts"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/store/objects:
    get:
      summary: The store's keys below `shards/` or `history/`, for a backup. Needs the read and admin rights on everything, and `--admin-group`.
      parameters: [{name: prefix, in: query, required: true, schema: {type: string}}]
      responses:
        "200": {description: Sizes by key., content: {application/json: {schema: {additionalProperties: {type: integer}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/store/object:
    get:
      summary: One of those objects or `format`, whole or in part, with the same rights.
      parameters:
        - {name: key, in: query, required: true, schema: {type: string}}
        - {name: offset, in: query, schema: {type: integer}}
        - {name: length, in: query, schema: {type: integer, maximum: 4194304}}
      responses:
        "200": {description: The bytes.}
        "410": {description: There is no such object.}
        "416": {description: It ends before the range does.}
        default: {$ref: "#/components/responses/Error"}
  /api/message/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
      - {name: type, in: query, schema: {enum: [queue, topic], default: queue}}
      - {name: destination, in: query, description: In place of the name in the path., schema: {type: string}}
    post:
      summary: Send the body, or a form's `body` field. Other parameters become JMS headers and properties.
      responses: {"200": {description: Confirmed. The header messageID has the id.}, default: {$ref: "#/components/responses/Error"}}
    get:
      summary: Receive one message. Without `lease` it is consumed before it is sent.
      parameters: &receive
        - {name: readTimeout, in: query, description: Milliseconds to wait., schema: {type: integer, default: 20000, maximum: 300000}}
        - {name: lease, in: query, description: Milliseconds for which the message awaits an acknowledgement., schema: {type: integer, maximum: 3600000}}
        - $ref: "#/components/parameters/selector"
        - {name: clientId, in: query, description: "For a topic, makes the durable subscription `http` of this client.", schema: {type: string}}
        - {name: oneShot, in: query, description: "Accepted for ActiveMQ's sake: no receive leaves a consumer behind.", schema: {type: boolean}}
      responses: &received
        "200": {description: "The body. Headers have the JMS headers, the properties and, in Weirmq-Lease, the lease."}
        "204": {description: No message came in time.}
        default: {$ref: "#/components/responses/Error"}
    delete: {summary: The same as GET., parameters: *receive, responses: *received}
  /api/v1/leases/{lease}/{verdict}:
    post:
      summary: End a lease. `ack` consumes the message, `release` returns it, and `reject` dead-letters it.
      parameters:
        - {name: lease, in: path, required: true, schema: {type: string}}
        - {name: verdict, in: path, required: true, schema: {enum: [ack, release, reject]}}
      responses: {"204": {description: Done.}, "410": {description: The lease has ended.}, default: {$ref: "#/components/responses/Error"}}
  /api/jolokia/{request}:
    parameters: [{name: request, in: path, required: true, schema: {type: string}, example: "read/MBEAN/ATTRIBUTE"}]
    get:
      summary: A Jolokia read, search or version request, for the MBeans of the broker, its health and its destinations.
      responses: {"200": {description: "Jolokia's reply, with `value` and `status`."}}
    post:
      summary: The same as JSON, or a list of up to 1,000 such requests.
      requestBody: {content: {application/json: {}}}
      responses: {"200": {description: "Jolokia's reply, or a list of them. Each has its own `status`."}}
  /admin/xml/queues.jsp:
    get: {summary: Queues as ActiveMQ's console lists them., responses: {"200": {description: XML.}}}
  /admin/xml/topics.jsp:
    get: {summary: Topics as ActiveMQ's console lists them., responses: {"200": {description: XML.}}}
  /admin/xml/subscribers.jsp:
    get: {summary: Durable subscriptions as ActiveMQ's console lists them., responses: {"200": {description: XML.}}}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
  parameters:
    destination: {name: destination, in: query, schema: {type: string}, example: "queue://orders"}
    clientId: {name: clientId, in: query, description: Of a durable subscription., schema: {type: string}}
    subscription: {name: subscription, in: query, description: A durable subscription's name., schema: {type: string}}
    selector: {name: selector, in: query, description: A JMS selector., schema: {type: string}}
    id: {name: id, in: query, description: A message id., schema: {type: string}}
    entry: {name: entry, in: query, description: The `entry` of a browsed message., schema: {type: string}}
    all: {name: all, in: query, description: "Change every message with the id. Without it, an id that several have is refused with 409.", schema: {enum: [true]}}
    dryRun: {name: dryRun, in: query, description: Only say how many it would touch., schema: {type: boolean}}
    through: {name: through, in: query, description: "That of a dry run, to leave alone what has come since.", schema: {type: string}}
    change: {name: change, in: query, description: An id of the client's choosing for /api/v1/changes., schema: {type: string, pattern: "^[\\w.-]{1,64}$"}}
    after: {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
    since: {name: since, in: query, description: "RFC 3339, a date, or an age such as 2d. In UTC unless it names a zone.", schema: {type: string}}
    until: {name: until, in: query, description: "Like since, and itself left out.", schema: {type: string}}
    offset: {name: offset, in: query, schema: {type: integer, default: 0}}
    limit: {name: limit, in: query, schema: {type: integer, default: 100, minimum: 1, maximum: 1000}}
    maxBody: {name: maxBody, in: query, description: Bytes of each body to show; 0 for all., schema: {type: integer, default: 4096}}
  responses:
    Error:
      description: "400 bad input, 401 no login, 403 no right, 404 not found, 409 in use, 413 or 429 over a limit, 501 the owner is of an older release, 503 try again, 507 no space."
      content: {application/json: {schema: {required: [error], properties: {error: {type: string}}}}}
    Changed:
      description: "Done and durable, or with dryRun what would be."
      content:
        application/json:
          schema:
            required: [count]
            properties:
              count: {type: integer}
              skipped: {type: integer, description: Matching messages that stayed.}
              reason: {type: string, description: Why the first of those stayed.}
              inFlight: {type: integer, description: Messages that consumers hold and that were not looked at.}
              through: {type: string, description: Of a dry run.}
              cancelled: {type: boolean}
    Spans:
      description: Spans.
      content:
        application/json:
          schema:
            required: [spans]
            properties:
              spans: {type: array, items: {$ref: "#/components/schemas/Span"}}
              warning: {type: string, description: Which instances did not answer.}
  schemas:
    Caller:
      required: [groups, mayChange, everywhere, somewhere, instance, release]
      properties:
        user: {type: string}
        groups: {type: array, items: {type: string}}
        mayChange: {type: boolean, description: False if --admin-group shuts the user out. A change also needs the admin right.}
        whyNot: {type: string}
        everywhere: {$ref: "#/components/schemas/Rights", description: On all queues and topics.}
        somewhere: {$ref: "#/components/schemas/Rights", description: On any but the advisory topics.}
        here: {$ref: "#/components/schemas/Rights", description: On the destination that was asked about.}
        instance: {type: string}
        release: {$ref: "#/components/schemas/Release"}
    Rights:
      required: [read, write, admin]
      properties: {read: {type: boolean}, write: {type: boolean}, admin: {type: boolean}}
    Release:
      required: [version, formats, link, features]
      properties:
        version: {type: string}
        commit: {type: string}
        modified: {type: boolean, description: Files differed from the commit.}
        formats: {type: array, items: {type: integer}, description: The storage formats that it reads and writes.}
        link: {type: integer}
        features: {type: array, items: {type: string}}
    Overview:
      required: [brokerName, instance, version, time, epoch, instances, connections, destinations, waiting, inFlight, store, costs]
      properties:
        brokerName: {type: string}
        instance: {type: string, description: The one that answered.}
        version: {type: string}
        user: {type: string}
        time: {type: string, format: date-time}
        epoch: {type: integer, description: Counters start again when it changes.}
        instances: {type: integer}
        departures:
          description: The last 32 that running instances have seen, newest first. One with a successor is a takeover.
          type: array
          items:
            required: [time, instance]
            properties: {time: {type: string, format: date-time}, instance: {type: string}, graceful: {type: boolean}, successor: {type: string}, epoch: {type: integer}}
        connections: {type: integer}
        destinations: {type: integer}
        consumers: {type: integer}
        waiting: {type: integer}
        inFlight: {type: integer}
        scheduled: {type: integer}
        prepared: {type: integer}
        blockedProducers: {type: integer}
        enqueued: {type: integer}
        dequeued: {type: integer}
        redelivered: {type: integer}
        expired: {type: integer}
        evicted: {type: integer}
        deadLettered: {type: integer}
        discarded: {type: integer}
        unrouted: {type: integer}
        memoryUsed: {type: integer}
        memoryLimit: {type: integer}
        storedBytes: {type: integer}
        pagedBytes: {type: integer, description: Non-persistent messages that are in the store.}
        storeTrouble: {type: string}
        history: {$ref: "#/components/schemas/HistoryStatus"}
        mqtt:
          description: Absent while there is nothing to count. Sessions are those that outlive a connection, and away those that have none.
          properties: {clients: {type: integer}, sessions: {type: integer}, away: {type: integer}, retained: {type: integer}, wills: {type: integer}}
        store: {type: array, description: Summed over the instances., items: {$ref: "#/components/schemas/StoreUse"}}
        costs:
          type: array
          description: US dollars a month in us-east-1, if the last minutes' rates went on.
          items:
            required: [class, requests, transfer, storage, total]
            properties: {class: {type: string, example: S3 Standard}, requests: {type: number}, transfer: {type: number}, storage: {type: number}, total: {type: number}}
        warning: {type: string, description: Which instances did not answer.}
    StoreUse:
      required: [operation, requests, failures, bytes, requestsPerSecond, bytesPerSecond]
      properties:
        operation: {type: string}
        requests: {type: integer}
        failures: {type: integer}
        bytes: {type: integer}
        requestsPerSecond: {type: number}
        bytesPerSecond: {type: number}
        mergeable: {type: integer, description: Writes that the commit interval of s3:// would have saved. The costs leave them out.}
        mergeablePerSecond: {type: number}
    Destination:
      description: A topic's messages are those that its subscriptions keep. Counters start when an owner takes over.
      required: [destination, waiting, inFlight, consumers, enqueued, dequeued]
      properties:
        destination: {type: string, example: "queue://orders"}
        waiting: {type: integer}
        inFlight: {type: integer}
        oldestAgeSeconds: {type: number, description: Of the first message that waits or is in flight.}
        heldSeconds: {type: number, description: The longest that a consumer has been at one message without settling it.}
        paused: {type: boolean}
        consumers: {type: integer}
        producers: {type: integer}
        memoryBytes: {type: integer}
        storedBytes: {type: integer}
        blockedProducers: {type: object, description: By limit., additionalProperties: {type: integer}}
        enqueued: {type: integer}
        dequeued: {type: integer}
        redelivered: {type: integer}
        expired: {type: integer}
        evicted: {type: integer}
        deadLettered: {type: integer}
        discarded: {type: integer}
    Connection:
      description: Counts start again when its instance links to an owner. Rates are per second, over the last 5 to 10 seconds.
      required: [id, protocol, instance, sent, sentBytes, sendRate, sendByteRate, delivered, deliveryRate, consumers, inFlight]
      properties:
        id: {type: string, description: "`http:USER@HOST` stands for that client's sends over HTTP in the last minute, and cannot be closed."}
        clientId: {type: string}
        user: {type: string}
        protocol: {type: string}
        remote: {type: string}
        instance: {type: string}
        peer: {type: string, description: "The other broker's id, for a bridge."}
        since: {type: string, format: date-time}
        sent: {type: integer}
        sentBytes: {type: integer, description: Of bodies and properties.}
        sendRate: {type: number}
        sendByteRate: {type: number}
        lastSentTo: {type: string}
        blockedProducers: {type: integer}
        delivered: {type: integer}
        deliveryRate: {type: number}
        consumers: {type: integer}
        inFlight: {type: integer}
        heldSeconds: {type: number, description: The longest that a consumer has been at one message without settling it.}
        holds: {type: array, description: Up to five destinations of the messages in flight., items: {type: string}}
        temporary: {type: integer, description: Temporary destinations.}
    Change:
      required: [id, action, target, instance, started, count]
      properties:
        id: {type: string}
        action: {enum: [purge, move, retry]}
        target: {type: string, description: The request's parameters.}
        dryRun: {type: boolean}
        user: {type: string}
        instance: {type: string}
        started: {type: string, format: date-time}
        count: {type: integer, description: Messages so far.}
    Consumer:
      required: [id, destination, instance, protocol, prefetch, inFlight]
      properties:
        id: {type: string}
        destination: {type: string}
        selector: {type: string}
        subscription: {type: string}
        clientId: {type: string}
        user: {type: string}
        instance: {type: string}
        protocol: {type: string}
        remote: {type: string}
        connection: {type: string}
        heldSeconds: {type: number, description: The longest that a consumer has been at one message without settling it.}
        prefetch: {type: integer}
        inFlight: {type: integer}
        priority: {type: integer}
        exclusive: {type: boolean}
        browser: {type: boolean}
    Route:
      required: [from, to, rule, passed, refused]
      properties:
        from: {type: string}
        to: {type: string}
        rule: {enum: [composite, virtual-topic, mirror, wildcard], description: "`wildcard` leads from a target that is a pattern to a match, and has no counts."}
        selector: {type: string}
        configured: {type: boolean, description: "A line of the table, which may have wildcards. Other edges arose from such a line."}
        forwardOnly: {type: boolean, description: The source keeps no copy.}
        keepsUnmatched: {type: boolean, description: The source keeps only what no route takes.}
        passed: {type: integer}
        refused: {type: integer}
    Bridge:
      required: [name, instance, address, direction, dialled, open, demand, inFlight, forwarded, received, destinations]
      properties:
        name: {type: string}
        instance: {type: string, description: The instance that runs it.}
        broker: {type: string, description: "The other broker's name, while it is open."}
        address: {type: string}
        direction: {enum: [in, out, both], description: The way that messages go.}
        dialled: {type: boolean, description: It is in this broker's configuration and not in the other's.}
        open: {type: boolean}
        since: {type: string, format: date-time, description: When it opened. The counts start then.}
        problem: {type: string, description: Why it is not open.}
        demand: {type: integer, description: Consumers and durable subscriptions at the other broker that it serves.}
        inFlight: {type: integer, description: Messages that the other broker has not confirmed yet.}
        forwarded: {type: integer}
        received: {type: integer}
        destinations:
          type: array
          description: Those that the user may read, up to 1,000, and without temporary ones.
          items:
            required: [destination, demand, inFlight, forwarded, received]
            properties:
              destination: {type: string}
              demand: {type: integer}
              inFlight: {type: integer}
              forwarded: {type: integer}
              received: {type: integer}
              problem: {type: string, description: Why it is not forwarded for now.}
    MQTTSession:
      required: [clientId, expirySeconds, subscriptions, filters, waiting, inFlight]
      properties:
        clientId: {type: string}
        user: {type: string}
        connection: {type: string}
        awaySince: {type: string, format: date-time}
        expirySeconds: {type: integer, description: How long it outlives its connection; 4294967295 for ever.}
        will: {type: boolean}
        subscriptions: {type: integer}
        filters: {type: array, items: {type: string}, description: The first 20.}
        waiting: {type: integer}
        inFlight: {type: integer}
    Subscription:
      required: [clientId, name, destination]
      properties:
        clientId: {type: string}
        name: {type: string}
        destination: {type: string}
        selector: {type: string}
        noLocal: {type: boolean}
        user: {type: string}
        active: {type: boolean}
        offlineSince: {type: string, format: date-time}
        waiting: {type: integer}
        inFlight: {type: integer}
        storedBytes: {type: integer}
        oldestAgeSeconds: {type: number}
        heldSeconds: {type: number, description: The longest that a consumer has been at one message without settling it.}
        dropped:
          description: Messages lost unconsumed since this owner took over.
          properties: {expired: {type: integer}, rejected: {type: integer}, deleted: {type: integer}}
    Instance:
      required: [id, address, owner, epoch, version, started, configDigest, features, confirm, connections]
      properties:
        id: {type: string}
        address: {type: string}
        owner: {type: boolean}
        epoch: {type: integer}
        version: {type: string}
        started: {type: string, format: date-time}
        configDigest: {type: string}
        features: {type: array, items: {type: string}, description: What its release adds to the link between instances.}
        confirm: {enum: [store, standby], description: Its own --confirm. The owner's is in force.}
        zone: {type: string}
        confirmation: {$ref: '#/components/schemas/Confirmation'}
        connections: {type: integer}
        problem: {type: string, description: Why it is not ready or did not answer.}
    Confirmation:
      description: How the owner confirms at the moment.
      required: [mode, tailBytes, tailAge]
      properties:
        mode: {enum: [store, standby]}
        standby: {type: string}
        fallback: {type: string, description: Why the bucket confirms although the mode is standby.}
        tailBytes: {type: integer, description: What the standby has and the bucket does not.}
        tailAge: {type: number, description: Seconds.}
        lostTails:
          description: The last eight takeovers without the standby's tail.
          type: array
          items:
            properties:
              epoch: {type: integer}
              standby: {type: string}
              lastBatch: {type: integer}
              noticed: {type: integer, description: Milliseconds since 1970.}
    Holding:
      required: [kind, messages, storedBytes]
      properties:
        kind: {enum: [queue, subscription, subscriber, retained, schedule, transaction]}
        destination: {type: string}
        clientId: {type: string}
        name: {type: string, description: Of a subscription or a prepared transaction.}
        messages: {type: integer}
        storedBytes: {type: integer}
        oldestAgeSeconds: {type: number}
    Messages:
      required: [depth, items]
      properties:
        depth: {type: integer, description: "All that the queue, subscription or schedule keeps."}
        items: {type: array, items: {$ref: "#/components/schemas/Message"}}
        next: {type: string, description: "Present while there is more to look at, even if this page is short or empty."}
    Message:
      required: [destination]
      properties:
        id: {type: string, description: Kept by import alone.}
        destination: {type: string}
        originalDestination: {type: string, description: Where a forwarded message or a dead letter came from.}
        replyTo: {type: string}
        correlationId: {type: string}
        type: {type: string}
        groupId: {type: string}
        groupSequence: {type: integer}
        userId: {type: string, description: Kept by import alone.}
        base64: {type: boolean, description: "The id, replyTo, correlationId, type, groupId and userId are base64, because one is not UTF-8."}
        priority: {type: integer, minimum: 0, maximum: 9, default: 4}
        persistent: {type: boolean, default: true}
        timestamp: {type: integer, description: Milliseconds since 1970.}
        expiration: {type: integer, description: Milliseconds since 1970.}
        properties: {type: array, items: {$ref: "#/components/schemas/Property"}}
        encoding: {enum: [text, bytes, advisory, jms-empty, jms-text, jms-bytes, jms-map, jms-stream, jms-object, jms-blob, amqp], default: text}
        compressed: {type: boolean}
        body: {type: string, description: "The body as text, if it has such a form."}
        bodyBase64: {type: string, description: "The stored bytes, if `body` is not exactly those. It wins over `body`."}
        payloadBase64: {type: string, readOnly: true, description: "The producer's bytes, if they are no text and not the stored ones. Absent with maxBody=0."}
        size: {type: integer, readOnly: true, description: Bytes of the stored body.}
        truncated: {type: boolean, readOnly: true}
        entry: {type: string, readOnly: true, description: "Tells this copy from all others in its queue, subscription or schedule."}
        traceId: {type: string, readOnly: true}
        deliveries: {type: integer, description: How often it has been delivered.}
        heldBy: {type: string, readOnly: true, description: The consumer that it is in flight to.}
        due: {type: string, format: date-time, description: Of a scheduled message.}
        repeats: {type: integer, description: Deliveries of a scheduled message after the next; negative for ever.}
    Property:
      required: [name, value]
      properties:
        name: {type: string}
        type: {enum: [string, boolean, byte, short, int, long, float, double, char, bytes, "null", nested], default: string}
        value: {type: string, description: "Always text, so that a long stays exact. Bytes and nested values are base64."}
        base64: {type: boolean, description: "The name and the value are base64, because one of them is not UTF-8."}
    Explanation:
      required: [destination, hops, targets, notes]
      properties:
        destination: {type: string}
        due: {type: string, format: date-time, description: If the message would first wait in the schedule.}
        copies: {type: integer, description: "How many targets there are, with those that are left out."}
        notes: {type: array, items: {type: string}}
        hops:
          type: array
          items:
            required: [from, to, rule]
            properties: {from: {type: string}, to: {type: string}, rule: {type: string}, selector: {type: string}, refusal: {type: string}}
        targets:
          type: array
          items:
            required: [destination, exists, policy, takers]
            properties:
              destination: {type: string}
              exists: {type: boolean}
              policy: {type: object, description: The settings that apply., additionalProperties: {type: string}}
              takers:
                type: array
                description: A queue's consumers or a topic's subscribers.
                items:
                  required: [name, takes]
                  properties: {name: {type: string}, selector: {type: string}, takes: {type: boolean}, reason: {type: string}}
    Diagnosis:
      required: [destination, waiting, inFlight, consumers, reasons]
      properties:
        destination: {type: string}
        waiting: {type: integer}
        inFlight: {type: integer}
        consumers: {type: integer}
        oldestAgeSeconds: {type: number}
        reasons:
          type: array
          items:
            required: [code, text]
            properties:
              connection: {type: string, description: Of the consumer.}
              code: {enum: [paused, consumer-holds, no-consumer, prefetch-full, not-reading, not-pulling, no-selector-matches, group-owner, exclusive-owner, waiting-for-consumers,
                scheduled, prepared, damage, store-trouble, producers-blocked, paging, unreachable, forwarded, bridge]}
              text: {type: string}
              consumer: {type: string}
    Span:
      required: [traceId, spanId, instance, name, kind, start, end, attributes]
      properties:
        traceId: {type: string}
        spanId: {type: string}
        parentSpanId: {type: string}
        instance: {type: string}
        name: {type: string, example: accept orders}
        kind: {type: string}
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        attributes: {type: object, description: "Such as messaging.operation.name, messaging.destination.name and messaging.message.id."}
        links: {type: array, items: {properties: {traceId: {type: string}, spanId: {type: string}}}}
        error: {type: string}
    Trace:
      required: [spans, events, now]
      properties:
        spans: {type: array, description: By start., items: {$ref: "#/components/schemas/Span"}}
        warning: {type: string, description: Which instances did not answer.}
        events: {type: array, description: Oldest first. Several messages may share the id., items: {$ref: "#/components/schemas/Event"}}
        now: {type: array, description: The holders that still have one of the messages., items: {$ref: "#/components/schemas/Whereabouts"}}
        incomplete: {type: array, description: Why something may be missing., items: {type: string}}
    Events:
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Event"}}
        next: {type: string, description: "Present while there is more to look at, even if this page is short or empty."}
        incomplete: {type: array, description: Why something may be missing., items: {type: string}}
    Event:
      required: [time, event, messageId]
      properties:
        time: {type: string, format: date-time}
        event: {enum: [accepted, unrouted, acknowledged, redelivered, expired, dead-lettered, moved, purged, replayed]}
        messageId: {type: string}
        correlationId: {type: string}
        traceId: {type: string}
        replayOf: {type: string, description: The id of the message that this one is a replay of.}
        destination: {type: string, description: "Where it was sent, or the holder that lost it. Absent if the user may read only one of `holders`."}
        subscription: {type: string, description: "CLIENT:NAME, (schedule) or (retained)."}
        actor: {type: string, description: The user and client id. Absent for the broker itself.}
        reason: {type: string, description: "The cause, or a line for each route and filter."}
        holders: {type: array, description: Those that keep it from here on., items: {$ref: "#/components/schemas/Keeper"}}
        message: {$ref: "#/components/schemas/Message"}
        bodyDropped: {type: boolean, description: The history does not keep this message's body.}
    Keeper:
      properties: {destination: {type: string}, subscription: {type: string}}
    Whereabouts:
      required: [messageId, state]
      properties:
        messageId: {type: string}
        destination: {type: string}
        subscription: {type: string}
        state: {enum: [waiting, in-flight, prepared, scheduled, retained]}
        consumer: {type: string, description: Or the prepared transaction.}
        deliveries: {type: integer}
        due: {type: string, format: date-time}
    Tally:
      required: [count, earlier, bodiless, skipped, asOf]
      properties:
        count: {type: integer, description: "Messages sent, or in a dry run those that would be."}
        earlier: {type: integer, description: Left out because an earlier replay sent them.}
        bodiless: {type: integer, description: Not sent because the history lacks their bodies.}
        bodilessIds: {type: array, description: The first 20 of those., items: {type: string}}
        skipped: {type: integer, description: Not sent because they have no place to go.}
        reason: {type: string, description: Why the first of those has none.}
        incomplete: {type: array, description: Why something may be missing., items: {type: string}}
        asOf: {type: string, format: date-time, description: "The owner's time. As `until`, it holds a replay to what a dry run counted."}
        done: {type: boolean}
        error: {type: string}
    HistoryStatus:
      description: Absent while no history is kept.
      required: [keepSeconds, files, storedBytes, lagSeconds]
      properties:
        keepSeconds: {type: number}
        files: {type: integer}
        storedBytes: {type: integer}
        oldest: {type: string, format: date-time}
        lagSeconds: {type: number, description: The age of the oldest event that is in no file. Up to 60 is usual.}
        problem: {type: string, description: Why it cannot be written.}
        waiting: {type: string, description: Why it is not kept yet.}
    Line:
      description: One line of an export. A message with `subscription` is of that subscription's backlog, and one with `due` is scheduled.
      properties:
        destination: {type: string, description: "Alone, a destination that exists."}
        subscription: {$ref: "#/components/schemas/Subscription"}
        message: {$ref: "#/components/schemas/Message"}
        retained: {type: boolean, description: The message is its topic's retained one.}
        end: {$ref: "#/components/schemas/Counts"}
    Counts:
      required: [destinations, subscriptions, messages]
      properties: {destinations: {type: integer}, subscriptions: {type: integer}, messages: {type: integer}, skipped: {type: integer}}
