"""Each value of the JavaScript API converts faithfully, or fails with `SERIALIZATION_FAILED`."""

import json
from collections.abc import Iterator

import pytest

from harness.page import Page
from harness.server import Server
from harness.sites import make_html

TASKS = """
import array, collections, ctypes, enum, types
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np

class Color(enum.StrEnum):
    RED = "red"

class Metres(np.ndarray):
    pass

def create_cyclic_array():
    result = np.empty(1, object)
    result[0] = result
    return result

def create_nested_list(depth):
    result = [b""]
    for _ in range(depth):
        result = [result]
    return result

def evaluate(source): return eval(source)
def get_repr(value): return repr(value)
def echo(value): return value
"""
MAIN = """
import { createPool } from "./offmain/offmain.js";

/** Distinguishes what JSON does not: types, -0, NaN and bigint. */
globalThis.describeValue = (value) => {
  if (Object(value) !== value) return Object.is(value, -0) ? "-0" : `${typeof value} ${value}`;
  if (value instanceof Date) return `Date ${value.getTime()}`;
  const children = Symbol.iterator in value ? [...value] : Object.entries(value);
  return [value.constructor.name, ...children.map(describeValue)];
};
const pool = await createPool({ modules: ["tasks.py"], workers: 1, packages: [NUMPY_URL] });
globalThis.call = (name, payload, options) => pool.run({ kind: `tasks.${name}`, payload, ...options });
"""
TIME_ZONE = "America/New_York"

RESULTS = {
    # Keys
    "{1: 'a', 2.5: 'b', None: 'c', False: 'd', 'x': 0}": "{ 1: 'a', 2.5: 'b', null: 'c', false: 'd', x: 0 }",
    "[{1: 'a'}, {'1': 'b'}]": "[{ 1: 'a' }, { 1: 'b' }]",
    "{2**70: 1, float('inf'): 2, Color.RED: b''}": (
        "{ [2n ** 70n]: 1, [Infinity]: 2, red: new Uint8Array() }"
    ),
    "dict(zip(*np.unique([3, 3, 5], return_counts=True)))": "{ 3: 2, 5: 1 }",
    "{np.str_('a'): 1, np.True_: 2, np.float32(0.5): 3}": "{ a: 1, true: 2, 0.5: 3 }",
    "{'__proto__': b''}": "{ ['__proto__']: new Uint8Array() }",
    # Numbers and strings
    "-0.0": "-0",
    "[-0.0, {'a': -0.0}, float('nan'), np.float32(-0.0)]": "[-0, { a: -0 }, NaN, -0]",
    "[np.uint64(2**64 - 1), np.int8(-1), np.float16(0.5), np.longdouble(2), np.False_]": (
        "[2n ** 64n - 1n, -1, 0.5, 2, false]"
    ),
    "[np.bytes_(b'a'), np.void(b'b'), np.array(7), np.array(2**60)]": (
        "[Uint8Array.of(97), Uint8Array.of(98), 7, 2n ** 60n]"
    ),
    "collections.UserString('ab')": "'ab'",
    # Buffers
    "np.array([1.5, -0.0], 'f2')": "Float16Array.of(1.5, -0)",
    "[np.array([1, 2], t) for t in ('>i2', '>u4', '>i8', '>f2', '>f8')]": (
        "[Int16Array.of(1, 2), Uint32Array.of(1, 2), BigInt64Array.of(1n, 2n), Float16Array.of(1, 2),"
        " Float64Array.of(1, 2)]"
    ),
    "[np.arange(4, dtype='>i4')[::-2], np.array([], '>f4'), np.eye(2, dtype='>i2')]": (
        "[Int32Array.of(3, 1), new Float32Array(), [[1, 0], [0, 1]]]"
    ),
    "np.frombuffer(b'\\0\\1\\0', 'u2', offset=1)": "Uint16Array.of(1)",
    "[array.array('l', [-1]), array.array('Q', [1]), array.array('w', 'é'), bytearray()]": (
        "[Int32Array.of(-1), BigUint64Array.of(1n), ['é'], new Uint8Array()]"
    ),
    "[(ctypes.c_int16.__ctype_be__ * 2)(1, 2), (ctypes.c_double * 1 * 2)((1,), (2,)), ctypes.c_int(3)]": (
        "[Int16Array.of(1, 2), [[1], [2]], 3]"
    ),
    # Other arrays
    "np.ma.masked_less([-99.0, 1.0], 0)": "[null, 1]",
    "[np.ma.masked_equal([[1, 2]], 2), np.ma.masked, np.ma.array([1])]": "[[[1, null]], null, [1]]",
    "np.ma.array(np.array([0, 1], 'M8[ns]'), mask=[0, 1])": "[new Date(0), null]",
    "np.ma.array([(1, 2.5)], dtype='i4,f8', mask=[(1, 0)])": "[{ f0: null, f1: 2.5 }]",
    "np.rec.fromrecords([(1, 'a')], names='id,name')": "[{ id: 1, name: 'a' }]",
    "[np.matrix([[1, 2]]), np.array(['a', 'bc']), np.array([None, {}]), np.array(['a'], 'T')]": (
        "[[[1, 2]], ['a', 'bc'], [null, {}], ['a']]"
    ),
    # Dates
    "[np.datetime64('2020-01-01', unit) for unit in ('Y', 'M', 'D', 'h', 's', '10ms', 'us', 'ns')]": (
        "Array(8).fill(new Date('2020-01-01T00:00Z'))"
    ),
    "np.array([['1969-12-31T23:59:59.9999', 'NaT']], '>M8[ns]')": "[[new Date(-1), null]]",
    "[np.datetime64('20000-01-01'), np.array(np.datetime64(1, 'W'))]": (
        "[new Date('+020000-01-01T00:00Z'), new Date('1970-01-08T00:00Z')]"
    ),
    "datetime(2020, 12, 31, 23, 59, 59, 999_999, UTC)": "new Date('2020-12-31T23:59:59.999Z')",
    "datetime(1, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))": "new Date('0001-01-01T00:00Z')",
    "[datetime(2020, 1, 1, 12), datetime(2020, 7, 1, 12)]": (
        "[new Date(2020, 0, 1, 12), new Date(2020, 6, 1, 12)]"
    ),
    "[datetime(2020, 11, 1, 1, 30, fold=fold) for fold in (0, 1)]": (
        "[new Date('2020-11-01T01:30-04:00'), new Date('2020-11-01T01:30-05:00')]"
    ),
}
INVALID_RESULTS = {
    "{1: 'a', '1': 'b'}": "keys 1 and '1'",
    "{'rows': [{}, {'-1.5e+20': 0, -1.5e20: 1}]}": "result['rows'][1]",
    "[{True: 0, 'true': 1}]": "keys True and 'true'",
    "[{False: 0, 'false': 1}]": "keys False and 'false'",
    "[{None: 0, 'null': 1}]": "keys None and 'null'",
    "{np.int64(1): b'', '1': 0}": "keys np.int64(1) and '1'",
    "types.MappingProxyType({1: 0, '1': 1})": "keys 1 and '1'",
    "{float('nan'): 0, float('nan'): 1}": '"NaN"',
    "{(1, 2): 0}": "key (1, 2) has type tuple",
    "{np.datetime64(0, 'ns'): 0}": "has type datetime64",
    "{float('nan'), float('nan')}": "2 of its members become NaN",
    "{None, np.datetime64('NaT', 's')}": "2 of its members become null",
    "[np.zeros(1).view(Metres)]": "Metres",
    "np.timedelta64(1, 'ns')": "timedelta64",
    "np.array([1], 'm8[ns]')": "timedelta64",
    "np.ma.array(np.array([1], 'm8[ns]'))": "timedelta64",
    "np.array([1j])": "complex128",
    "np.longdouble(1) / 3": "precision",
    "np.datetime64(2**62, 's')": "range of Date",
    "np.datetime64(2**30, 'Y')": "range of Date",
    "datetime(2020, 3, 8, 2, 30)": "2020-03-08 02:30:00 does not exist",
    "date(2020, 1, 1)": "its type is date",
    "memoryview(np.zeros(1, 'i4,f8'))": "buffer format",
    "create_cyclic_array()": "contains itself",
    "create_nested_list(500)": "nested too deeply",
}
PAYLOADS = {
    "-0": "-0.0",
    "[-0, { a: -0 }, new Map([[1, -0]])]": "[-0.0, {'a': -0.0}, {1: -0.0}]",
    "Float16Array.of(1.5, -0, 65504, Infinity)": "array('f', [1.5, -0.0, 65504.0, inf])",
    "[Int8Array, Int16Array, Uint16Array, Int32Array, Uint32Array].map((T) => T.of(1, 2).subarray(1))": (
        "[array('b', [2]), array('h', [2]), array('H', [2]), array('i', [2]), array('I', [2])]"
    ),
    "[BigInt64Array.of(-1n), BigUint64Array.of(2n ** 63n)]": f"[array('q', [-1]), array('Q', [{2**63}])]",
    "[new DataView(Uint8Array.of(97, 98, 99).buffer, 1, 1), Uint8ClampedArray.of(97)]": "[b'b', b'a']",
    "new Map([[1, 'a'], ['1', 'b'], [false, 'c']])": "{1: 'a', '1': 'b', False: 'c'}",
    "Object.assign(Uint8Array.of(97), { toJSON: () => 0 })": "b'a'",
    "[new URL('file:///a'), { toJSON: () => 1 }]": "['file:///a', 1]",
    "new (document.body.appendChild(document.createElement('iframe')).contentWindow.Date)(0)": (
        "datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)"
    ),
}
INVALID_PAYLOADS = {
    "new Map([[1, 'a'], [true, 'b']])": "Map keys become 1 and True",
    "[{ a: new Set([0, false]) }]": "Set members become 0 and False",
    "new Set([1, 1n])": "Set members become 1 and 1",
    "new Set([null, undefined])": "Set members become None and None",
    "new Map([[new Date(0), 1], [new Date(0), 2]])": "Map keys become datetime",
    "new Set([Uint8Array.of(97), Uint8Array.of(97)])": "Set members become b'a' and b'a'",
    "[new Date(NaN)]": "Invalid Date",
    "new Date(8e15)": "new Date(8000000000000000)",
}


@pytest.fixture(scope="module")
def pool_page(engine: str, server: Server) -> Iterator[Page]:
    """A page with a pool, in a browser whose time zone is not UTC and has daylight saving time."""
    main = MAIN.replace("NUMPY_URL", json.dumps(server.get_wheel_url("numpy")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", TIME_ZONE)
        with Page(engine, server) as page:
            patch.undo()
            page.goto(server.publish({"index.html": make_html(), "main.js": main, "tasks.py": TASKS}))
            page.wait_for("Boolean(globalThis.call) || probe.errors.length", 90)
            assert page.errors == []
            assert page.run("return new Date(0).getTimezoneOffset()") == 300
            yield page


def assert_serialization_fails(page: Page, call: str, expected_text: str) -> None:
    outcome = page.run(f"return {call}.then(describeValue, ({{ code, message }}) => ({{ code, message }}))")
    assert isinstance(outcome, dict), outcome
    assert outcome["code"] == "SERIALIZATION_FAILED", outcome
    assert expected_text in outcome["message"]


@pytest.mark.parametrize("source", RESULTS)
def test_result_is_converted(pool_page: Page, source: str) -> None:
    actual, expected = pool_page.run(
        f"return [await call('evaluate', {json.dumps(source)}), {RESULTS[source]}].map(describeValue)"
    )
    assert actual == expected


@pytest.mark.parametrize("source", INVALID_RESULTS)
def test_result_without_an_equivalent_is_rejected(pool_page: Page, source: str) -> None:
    assert_serialization_fails(pool_page, f"call('evaluate', {json.dumps(source)})", INVALID_RESULTS[source])


@pytest.mark.parametrize("source", PAYLOADS)
def test_payload_is_converted(pool_page: Page, source: str) -> None:
    assert pool_page.run(f"return call('get_repr', {source})") == PAYLOADS[source]


@pytest.mark.parametrize("source", INVALID_PAYLOADS)
def test_payload_without_an_equivalent_is_rejected(pool_page: Page, source: str) -> None:
    assert_serialization_fails(pool_page, f"call('echo', {source})", INVALID_PAYLOADS[source])


def test_bigint_ignores_a_to_json_polyfill(pool_page: Page) -> None:
    script = """
        BigInt.prototype.toJSON = function () { return this.toString(); };
        return call("get_repr", [5n]).finally(() => delete BigInt.prototype.toJSON);
    """
    assert pool_page.run(script) == "[5]"


def test_float16_array_is_detached_by_transfer(pool_page: Page) -> None:
    script = """
        const array = Float16Array.of(0.5);
        return [await call("get_repr", array, { transfer: [array.buffer] }), array.length];
    """
    assert pool_page.run(script) == ["array('f', [0.5])", 0]


def test_attachment_that_pyodide_cannot_proxy_is_rejected(pool_page: Page) -> None:
    assert_serialization_fails(pool_page, "call('echo', 1, { transfer: [Float16Array.of(1)] })", "arguments")
    assert pool_page.run("return call('echo', 1)") == 1
