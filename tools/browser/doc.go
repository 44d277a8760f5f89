// Package browser tests the console, and STOMP over WebSocket with
// @stomp/stompjs, in headless Chromium. The cases are in the .test.js files.
//
//	npm ci --prefix tools/browser
//	go test ./tools/browser
//	npm run lint --prefix tools/browser      types and style of the console and these tests
package browser
