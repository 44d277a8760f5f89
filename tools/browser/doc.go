// Package browser tests the console, and STOMP and AMQP over WebSocket, in headless Chromium. The cases are in the
// .test.js files. Those of the console share three instances on MinIO, to which the JMS client has sent messages.
//
//	npm ci --prefix tools/browser
//	go test ./tools/browser
//	go test ./tools/browser -cases purge     only the cases with that in their name
//	SCREENSHOTS=/tmp/pages go test ./tools/browser -run Console/pages
//	npm run lint --prefix tools/browser      types and style of the console and these tests
package browser
