const { defaultPayloadConverter: plain } = require('@temporalio/common');

// Wraps each value but bytes, so that a side which used the default converter would misread it.
exports.payloadConverter = {
  toPayload: (value) => plain.toPayload(ArrayBuffer.isView(value) ? value : { wrapped: value }),
  fromPayload(payload) {
    const value = plain.fromPayload(payload);
    return ArrayBuffer.isView(value) ? value : value.wrapped;
  },
};
