// Package deploy holds the files that docs/deployment.md describes, and tests
// them with real processes: MinIO, HAProxy, promtool and a stock Python client.
package deploy
