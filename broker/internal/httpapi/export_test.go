package httpapi

// ProgressEvery is for the tests that go through a broker.
const ProgressEvery = progressEvery
