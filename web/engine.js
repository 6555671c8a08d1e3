// Identifies the browser engine, for behavior that no feature test can detect.

export const IS_WEBKIT = /AppleWebKit(?!.*Chrome\/)/.test(globalThis.navigator?.userAgent);
