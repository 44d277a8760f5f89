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
 * @property {number} instances
 * @property {number} connections
 * @property {number} destinations
 * @property {number} waiting
 * @property {number} inFlight
 * @property {number} [consumers]
 * @property {number} [scheduled]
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
 * @typedef {object} Subscription
 * @property {string} clientId
 * @property {string} name
 * @property {string} destination
 * @property {string} [selector]
 * @property {boolean} [active]
 * @property {string} [offlineSince]
 * @property {number} [waiting]
 * @property {number} [inFlight]
 * @property {number} [storedBytes]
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
 * @property {string} [originalDestination]
 * @property {string} [replyTo]
 * @property {string} [correlationId]
 * @property {string} [type]
 * @property {string} [groupId]
 * @property {string} [userId]
 * @property {number} [priority]
 * @property {boolean} [persistent]
 * @property {number} [timestamp]
 * @property {number} [expiration]
 * @property {{name: string, value: string, type?: string, base64?: boolean}[]} [properties]
 * @property {string} [encoding]
 * @property {string} [body]
 * @property {string} [bodyBase64]
 * @property {number} [size]
 * @property {boolean} [truncated]
 * @property {string} [traceId]
 * @property {number} [deliveries]
 * @property {string} [heldBy]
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

/** @typedef {{from: string, to: string, rule: string, selector?: string, passed: number, refused: number}} Route */
/** @typedef {{depth: number, items: Message[], next?: string}} Messages */
/** @typedef {{spans: Span[], warning?: string}} Spans */
/** @typedef {{reasons: {code: string, text: string}[]}} Diagnosis */
/** @typedef {{count: number, skipped?: number, reason?: string, inFlight?: number}} Changed */

/**
 * Where messages are kept: a queue, or a durable subscription.
 * @typedef {{destination: string} | {clientId: string, subscription: string}} Source
 */

/**
 * A view makes its content once. Its load function is then called every few seconds, and by refresh.
 * @typedef {object} View
 * @property {string} title
 * @property {(Node | false)[]} content
 * @property {(signal: AbortSignal, overview: Overview) => Promise<void>} load
 */

/** @typedef {(parameters: URLSearchParams, refresh: () => void) => View} OpenView */

export {};
