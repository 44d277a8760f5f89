// What the console reads of /api/v1. The API's openapi.yaml describes it in full.

/**
 * @template Item
 * @typedef {{total: number, items: Item[]}} Page
 */

/**
 * @typedef {object} Overview
 * @property {string} brokerName
 * @property {string} time
 * @property {string} instance
 * @property {number} epoch
 * @property {number} instances
 * @property {Departure[]} [departures]
 * @property {HistoryStatus} [history]
 * @property {number} connections
 * @property {number} destinations
 * @property {number} waiting
 * @property {number} inFlight
 * @property {number} [consumers]
 * @property {number} [scheduled]
 * @property {number} [prepared]
 * @property {number} [unrouted]
 * @property {number} [blockedProducers]
 * @property {number} [enqueued]
 * @property {number} [dequeued]
 * @property {number} [deadLettered]
 * @property {number} [memoryUsed]
 * @property {number} [memoryLimit]
 * @property {number} [storedBytes]
 * @property {{clients: number, sessions: number, away: number, retained: number}} [mqtt]
 * @property {string} [storeTrouble]
 * @property {string} [warning]
 * @property {StoreUse[]} store
 * @property {Cost[]} costs
 */

/**
 * @typedef {object} Caller
 * @property {string} [user]
 * @property {string[]} groups
 * @property {boolean} mayChange
 * @property {string} [whyNot]
 * @property {Rights} everywhere
 * @property {Rights} somewhere
 * @property {Rights} [here]
 * @property {{version: string, commit?: string, modified?: boolean, formats: number[], link: number, features: string[]}} release
 */

/** @typedef {{read: boolean, write: boolean, admin: boolean}} Rights */
/** @typedef {{time: string, instance: string, graceful?: boolean, successor?: string, epoch?: number}} Departure */
/** @typedef {{keepSeconds: number, files: number, storedBytes: number, oldest?: string, lagSeconds: number, problem?: string, waiting?: string}} HistoryStatus */
/** @typedef {{operation: string, requests: number, failures: number, bytes: number}} StoreUse */
/** @typedef {{class: string, requests: number, transfer: number, storage: number, total: number}} Cost */
/** @typedef {{kind: string, destination?: string, clientId?: string, name?: string, messages: number, storedBytes: number}} Holding */

/**
 * @typedef {object} Destination
 * @property {string} destination
 * @property {number} waiting
 * @property {number} inFlight
 * @property {number} consumers
 * @property {number} enqueued
 * @property {number} dequeued
 * @property {boolean} [paused]
 * @property {number} [heldSeconds]
 * @property {number} [oldestAgeSeconds]
 * @property {number} [storedBytes]
 * @property {number} [memoryBytes]
 * @property {number} [redelivered]
 * @property {number} [expired]
 * @property {number} [evicted]
 * @property {number} [deadLettered]
 * @property {Record<string, number>} [blockedProducers]
 */

/**
 * @typedef {object} Consumer
 * @property {string} id
 * @property {string} destination
 * @property {string} connection
 * @property {number} [heldSeconds]
 * @property {string} instance
 * @property {string} protocol
 * @property {number} prefetch
 * @property {number} inFlight
 * @property {string} [selector]
 * @property {string} [subscription]
 * @property {string} [clientId]
 * @property {string} [user]
 * @property {string} [remote]
 * @property {boolean} [exclusive]
 * @property {boolean} [browser]
 */

/**
 * @typedef {object} Connection
 * @property {string} id
 * @property {string} protocol
 * @property {string} instance
 * @property {string} [since]
 * @property {string} [clientId]
 * @property {string} [user]
 * @property {string} [remote]
 * @property {string} [peer]
 * @property {number} [sendRate]
 * @property {string} [lastSentTo]
 * @property {number} [deliveryRate]
 * @property {number} [consumers]
 * @property {number} [inFlight]
 * @property {number} [heldSeconds]
 * @property {number} [blockedProducers]
 * @property {string[]} [holds]
 */

/**
 * @typedef {object} MqttSession
 * @property {string} clientId
 * @property {string} [user]
 * @property {string} [connection]
 * @property {string} [awaySince]
 * @property {number} expirySeconds
 * @property {boolean} [will]
 * @property {number} subscriptions
 * @property {string[]} filters
 * @property {number} waiting
 * @property {number} inFlight
 */

/** @typedef {{demand: number, inFlight: number, forwarded: number, received: number, problem?: string}} Crossings */
/** @typedef {Crossings & {destination: string}} BridgedDestination */

/**
 * @typedef {object} BridgeFacts
 * @property {string} name
 * @property {string} instance
 * @property {string} [broker]
 * @property {string} address
 * @property {"in" | "out" | "both"} direction
 * @property {boolean} dialled
 * @property {boolean} open
 * @property {string} [since]
 * @property {BridgedDestination[]} destinations
 */

/** @typedef {Crossings & BridgeFacts} Bridge */

/**
 * @typedef {object} Subscription
 * @property {string} clientId
 * @property {string} name
 * @property {string} destination
 * @property {string} [selector]
 * @property {boolean} [active]
 * @property {string} [offlineSince]
 * @property {number} [oldestAgeSeconds]
 * @property {number} [heldSeconds]
 * @property {number} [waiting]
 * @property {number} [inFlight]
 * @property {number} [storedBytes]
 * @property {{expired?: number, rejected?: number, deleted?: number}} [dropped]
 */

/**
 * @typedef {object} Confirmation
 * @property {string} mode
 * @property {string} [standby]
 * @property {string} [fallback]
 * @property {number} tailBytes
 * @property {number} tailAge
 * @property {{standby: string, noticed: number}[]} [lostTails]
 */

/**
 * @typedef {object} Instance
 * @property {string} id
 * @property {string} address
 * @property {boolean} owner
 * @property {number} epoch
 * @property {string} version
 * @property {string} started
 * @property {string} configDigest
 * @property {string} confirm
 * @property {string} [zone]
 * @property {Confirmation} [confirmation]
 * @property {number} connections
 * @property {string} [problem]
 */

/**
 * @typedef {object} Message
 * @property {string} destination
 * @property {string} [id]
 * @property {string} [entry]
 * @property {string} [originalDestination]
 * @property {string} [replyTo]
 * @property {string} [correlationId]
 * @property {string} [type]
 * @property {string} [groupId]
 * @property {number} [groupSequence]
 * @property {string} [userId]
 * @property {boolean} [base64]
 * @property {number} [priority]
 * @property {boolean} [persistent]
 * @property {number} [timestamp]
 * @property {number} [expiration]
 * @property {Property[]} [properties]
 * @property {string} [encoding]
 * @property {string} [body]
 * @property {string} [bodyBase64]
 * @property {string} [payloadBase64]
 * @property {number} [size]
 * @property {boolean} [truncated]
 * @property {string} [traceId]
 * @property {number} [deliveries]
 * @property {string} [heldBy]
 * @property {string} [due]
 * @property {number} [repeats]
 */

/** @typedef {{name: string, value: string, type?: string, base64?: boolean}} Property */

/**
 * @typedef {object} PastEvent
 * @property {string} time
 * @property {string} event
 * @property {string} messageId
 * @property {string} [correlationId]
 * @property {string} [replayOf]
 * @property {string} [destination]
 * @property {string} [subscription]
 * @property {string} [actor]
 * @property {string} [reason]
 * @property {Keeper[]} [holders]
 * @property {Message} [message]
 * @property {boolean} [bodyDropped]
 */

/** @typedef {{destination?: string, subscription?: string}} Keeper */
/** @typedef {Keeper & {messageId: string, state: string, consumer?: string, deliveries?: number, due?: string}} Whereabouts */
/** @typedef {{items: PastEvent[], next?: string, incomplete?: string[]}} PastEvents */

/**
 * @typedef {object} Tally
 * @property {number} count
 * @property {number} earlier
 * @property {number} bodiless
 * @property {string[]} [bodilessIds]
 * @property {number} skipped
 * @property {string} [reason]
 * @property {string[]} [incomplete]
 * @property {string} asOf
 * @property {boolean} [done]
 * @property {string} [error]
 */

/**
 * @typedef {object} Span
 * @property {string} traceId
 * @property {string} spanId
 * @property {string} [parentSpanId]
 * @property {string} instance
 * @property {string} name
 * @property {string} start
 * @property {string} end
 * @property {Record<string, unknown>} attributes
 * @property {{traceId: string}[]} [links]
 * @property {string} [error]
 */

/** @typedef {{from: string, to: string, rule: string, selector?: string, refusal?: string}} Hop */
/** @typedef {Hop & {forwardOnly?: boolean, keepsUnmatched?: boolean, passed?: number, refused?: number}} Route */
/** @typedef {Page<Route> & {hidden?: number, hiddenFrom?: string[]}} Routes */
/** @typedef {{name: string, selector?: string, takes: boolean, reason?: string}} Taker */
/** @typedef {{destination: string, exists: boolean, policy: Record<string, string>, takers: Taker[]}} Target */
/** @typedef {{destination: string, due?: string, hops: Hop[], targets: Target[], copies?: number, notes: string[]}} Explanation */
/** @typedef {{id: string, traceId?: string, reached?: {holders: number, scheduled?: boolean, retained?: boolean}}} Receipt */
/** @typedef {{depth: number, items: Message[], next?: string}} Messages */
/** @typedef {{spans: Span[], warning?: string}} Spans */
/** @typedef {Spans & {events?: PastEvent[], now?: Whereabouts[], incomplete?: string[]}} Trace */
/** @typedef {{reasons: {code: string, text: string, connection?: string}[]}} Diagnosis */
/** @typedef {{id: string, action: string, target: string, dryRun?: boolean, user?: string, started: string, count: number}} RunningChange */
/** @typedef {{count: number, skipped?: number, reason?: string, inFlight?: number, through?: string, cancelled?: boolean}} Changed */

/**
 * Where messages are kept: a queue, a durable subscription or the schedule.
 * @typedef {object} Source
 * @property {string} name
 * @property {"messages" | "schedule"} path
 * @property {import("./api.js").Query} query
 */

/**
 * A view makes its content once. Its load function is then called every few seconds, and when its place changes.
 * @typedef {object} View
 * @property {string} title
 * @property {Node[]} content
 * @property {(signal: AbortSignal, overview: Overview, me: Caller) => Promise<void>} load
 */

/** @typedef {(place: import("./place.js").Place) => View} OpenView */

export {};
