"""Writes tests/fixtures/jinja.json: small templates, with what transformers makes of them.

Run it with the interpreter of `scripts/python-env models`. A template that raises has no text.
"""
# ruff: noqa: E501

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "s": " Héllo, wörld 好 ",
    "n": [3, 1, 2],
    "d": {"b": 1, "A": [1.0, None, True], "items": "ñ<\n"},
    "m": [{"r": "user", "c": "a"}, {"r": "Bot", "c": "b", "x": {"y": 1}}, {"r": "user", "c": "c"}],
    "big": 123456789012345678901234567890,
}

# One a line. Each is printed.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 7 / 2, 2 ** 10, 2 ** -1, 2 ** 3 ** 2, -2 ** 2
1.5 + 1, 7.5 // 2, -7.5 % 2, 1e3, 1.5e-7, 1_000, 0x1f, 0o17, 0b11, 1e22, true + true, +3
1 / 0
1 % 0
'a' + 1
'a' + nothing
nothing.x
d.nothing.x
none + 1
1 ~ 'a' ~ none ~ nothing ~ [1], 1 + 2 ~ '' if false else 'x', 'ab' * 2, 2 * [0], 'a' * -1
[1] + [2], (1,) + (2, 3), (), {}, {'a': 1, 2: (3,), 'a': none}
1 < 2 < 3, 3 > 2 > 2, 'a' < 'b', [1, 2] < [1, 3], 1 == 1.0, true == 1, [1] == (1,), d == d.copy()
1 < 'a'
'é' in s, 3 in n, 'b' in d, 4 not in n, 1 in nothing, nothing in d, not 1 in n, '' in ''
1 in s
1 in none
0 or '', 1 and 'x', none or [], not [], 'a' if 0, nothing == nothing, nothing != none
'a' "b", 'it\'s', "say \"x\"", '\t\x41\u00e9\U0001F600\101\q\\', 'both \' and "', '\x00\u200b\x7f'
n[0], n[-1], n[5], n.1, s[2], s[-2], m.1.x.y, d['b'], d['items'], d.get('z'), d.get('z', 2), none.x
n[1:], n[:-1], n[::-1], n[5:], n[-9:2], n[::2], n[2:0:-1], s[1:6], s[::-2], s[none:3], (1, 2)[1:]
n[::0]
d.A[1][1:]
d.items is callable, {}['items'] is defined, d.pop is defined, m[0].nothing is undefined
n.append(1)
d.update({})
n.index(1), n.count(3), d.keys() | list, d.values() | list, d.items() | list, d.items() | length
s.strip(), s.lstrip(), s.rstrip(), s.strip(' H好'), s.strip(none), '\u3000a\x1f'.strip()
s.split(), s.split(','), s.split('l', 1), s.split(none, 1), s.rsplit('l', 1), s.rsplit(maxsplit=1)
''.split(), ''.split(','), 'a,,b,'.split(','), ' a '.split(none, 0), 'aaa'.rsplit('aa')
s.split('')
s.partition('l'), s.rpartition('l'), s.partition('?'), s.rpartition('?')
'a\nb\r\nc\u2028'.splitlines(), 'a\n\nb'.splitlines(true)
s.startswith(' H'), s.endswith(('x', ' ')), s.startswith('é', 2), s.removeprefix(' '), s.removesuffix('x')
s.find('w'), s.rfind('l'), s.find('l', 5), s.find('?'), s.index('好'), s.count('l'), s.count('')
s.index('?')
s.replace('l', 'L'), s.replace('l', '', 2), 'aé'.replace('', '-'), 'ab'.replace('', '-', 2), ''.replace('', 'x')
s.upper(), s.lower(), 'straße ΟΔΟΣ'.upper(), 'ΟΔΟΣ'.lower(), 'hELLO wORLD'.capitalize(), "it's o-k 1st".title()
'ab'.islower(), 'AB1'.isupper(), '12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' \n'.isspace()
'a'.ljust(3), 'é'.rjust(3, '*'), 'a'.center(4), 'ab'.center(5), '-'.join(['a', 'b'])
'-'.join(n)
'{} {}'.format(1, 'a'), '{1}{0}{{}}'.format('a', 'b'), '{x!r}'.format(x='a'), '{:.2f} {:03d}'.format(1.005, 7)
'{} {}'.format(1)
'%s and %r' % ('a', 'b'), '%d%%' % 5.9, '%5s|%-5s|%.1s' % ('é', 'b', 'éa'), '%(b)03d' % d, '%.3f %x' % (1, 255)
'%s' % n, '%s-%s' | format(1, 2), '%(a)s' | format(a=1)
'%s' % (1, 2)
range(3) | list, range(1, 7, 2) | list, range(3, 0, -1) | list, dict(a=1), dict(d, b=2), dict([(1, 2)])
range(100001)
raise_exception('no')
nothing()
s()
d | tojson, n | tojson(indent=2), d | tojson(indent='\t', sort_keys=true), [[], {}] | tojson(indent=1)
d | tojson(ensure_ascii=true), '😀\x7f\x01' | tojson(true), d | tojson(separators=(',', ':')), n | tojson(indent=0)
{'z': 'ñ<', 'a': 1.0} | tojson(ensure_ascii=False), {1: 2, none: 3, 1.5: (1,)} | tojson, big | tojson, big
nothing | tojson
n | select | tojson
nothing | default('x'), none | default('x'), '' | default('x', true), nothing | d, 0 | d(boolean=true)
s | length, n | count, d | length, nothing | length, s | trim, 1 | trim, none | string, nothing | string
none | length
n | select | length
s | upper, 'ÀB' | lower, 'aB c' | capitalize, "it's o-k (no)" | title, 'a' | center(5), s | wordcount
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> ', first=true), 12 | replace(1, 3)
'one two three four' | truncate(9), 'one two three four' | truncate(9, true, '…', 0), 'short' | truncate(4)
'3' | int, ' 3.9 ' | int, 'x' | int, 'x' | int(7), none | int, -2.7 | int, '1.5' | float, 2 | float, 'x' | float
-3 | abs, -1.5 | abs, 2.5 | round, 2.675 | round(2), 3 | round, 2.1 | round(0, 'ceil'), 1250 | round(-2)
'<a>' | e ~ '', '<' + '>' | safe ~ '', ('<' + '>' | safe) | string | join, ('&' | safe | trim + '&') | join
n | first, n | last, [] | first, s | first, d | first, s | reverse, n | reverse | list, 'ab' | list, d | list
n | join, n | join(', '), m | join('/', attribute='c'), n | sum, m[1:2] | sum('x.y', 5), [[1], [2]] | sum(start=[])
n | min, n | max, [] | max, ['a', 'B'] | max, ['a', 'B'] | max(true), m | min(attribute='r')
n | sort, n | sort(reverse=true), ['b', 'A', 'a'] | sort, m | sort(attribute='r,c', reverse=true) | join(attribute='c')
[1, 'a'] | sort
['a', 'A', 'b'] | unique | list, m | unique(attribute='r') | list | length, n | batch(2) | list, n | batch(2, 0) | list
d | dictsort, d | dictsort(true, reverse=true), {'a': 2, 'b': 1} | dictsort(by='value'), d | items | list, nothing | items | list
n | items | list
m | map(attribute='r') | list, m | map(attribute='x.y', default=0) | list, ['a'] | map('upper') | list, ['aa'] | map('replace', 'a', 'b', 1) | list
n | select('odd') | list, n | reject('>', 1) | list, [0, 1, ''] | select | list, none | select | list, n | select('in', [1]) | list
m | selectattr('r', 'equalto', 'user') | list, m | rejectattr('x') | list, m | selectattr('x', 'defined') | first
'yes' if [] | select else 'no', 'yes' if {}.items() else 'no', (n | select)[0]
s is string, d is mapping, n is sequence, d is sequence, s is iterable, 1 is iterable, nothing is iterable, none is iterable
1 is number, true is number, true is integer, 1.0 is float, big is integer, true is boolean, 1 is true, false is false
none is none, 1 is not none, 4 is even, 4 is odd, 6 is divisibleby 3, 1 is eq 1, 1 is ne(1), 2 is ge 2, 1 is in n
'a' is lower, 'a' is upper, false is sameas false, 0 is sameas false, 'trim' is filter, 'trim' is test, range is callable
s | nonsense
s is nonsense
s | trim(1, 2)
s | replace('a')
1 +
(1
[1 2]
'unclosed
a b
1 ? 2
"""

TEMPLATES = [
    "a\n",
    "a\r\nb\rc\n\n",
    "  {% if true %}\n  a\n  {% endif %}\n  b",
    "x {% if true %} a {% endif %} y\n\t{{ 1 }}\n {# c #}\nz",
    "a \n {{- 1 -}} \n b {%- if true -%} \n c \n {%- endif %} {#- c -#} d",
    "a\n  {%+ if true +%}\nb{% endif %}\n  {#+ c +#}\nc",
    "{% if true %}\n  {% if true %}a{% endif %}  {% endif %}\n\nb",
    "{% raw %}\n{{ a }}{% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{{ {'a': {'b': 1}}}} { { }} %} {{ '}}' }}{{ 5 -}} {{ 5 - 1 }}",
    "{% if 0 %}a{% elif '' %}b{% elif n %}c{% else %}d{% endif %}{% if 0: %}{% else: %}e{% endif %}",
    "{% for x in n %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, "
    "loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for x in m %}{{ loop.changed(x.r | length) }}{{ loop['index'] }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}{% for k in d %}{{ k }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% for c in 'é好' %}{{ c }}.{% endfor %}",
    "{% for a, b in [(1, 2, 3)] %}{% endfor %}",
    "{% for x in none %}{% endfor %}",
    "{% for x in nothing %}a{% else %}b{% endfor %}{% for x in n if x > 5 %}{% else %}c{% endfor %}",
    "{% for x in n if x < 3 %}{{ x, loop.index, loop.last, loop.length }}{% endfor %}",
    "{% set q = namespace(done=false) %}{% for x in n if not q.done %}{{ x }}"
    "{% set q.done = x == 1 %}{% endfor %}{{ q }}",
    "{% for x in n %}{% if x == 1 %}{% continue %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in n %}{% for y in n %}{% if y == 1 %}{% break %}{% endif %}{{ y }}{% endfor %}"
    "{{ loop.index }}{% endfor %}{% for x in n %}{% break %}{% else %}!{% endfor %}",
    "{% break %}",
    "{% set a = 1 %}{% for x in n %}{{ a }}{% set a = x %}{{ a }}{% endfor %}{{ a }}{{ x }}",
    "{% if true %}{% set a = 1 %}{% endif %}{{ a }}{% set a, b = 2, 3 %}{{ a, b }}",
    "{% set s = s | trim %}{{ s }}{% with s = 1, t = s %}{{ s, t }}{% endwith %}{{ s }}",
    "{% set d.b = 1 %}",
    "{% set t %} a{{ 1 }} {% endset %}{% set u | trim | upper %} b {% endset %}[{{ t }}{{ u }}]",
    "{% filter upper | replace('A', 'x') %}ab{% endfilter %}{% print 1 %}",
    "a{% generation %}\n b{% set z = 1 %}{% endgeneration %}\nc{{ z }}",
    "{% macro f(a, b=a + 1, c=none) %}{{ a, b, c }}{% endmacro %}{{ f(1) }}{{ f(1, c=3) ~ f(b=2) }}",
    "{% macro f(a) %}{{ varargs, kwargs }}{% endmacro %}{{ f(1, 2, x=3) }}{{ f(*n, **{'y': 1}) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(b=2) }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(3) | length }}",
    "{% macro f() %}{{ a }}{{ x }}{% set a = 9 %}{% endmacro %}{% set a = 1 %}"
    "{% for x in n %}{{ f() }}{% endfor %}{{ a }}",
    "{% macro f() %}<{{ caller(2) }}>{% endmacro %}{% call(k) f() %}{{ k, s }}{% endcall %}",
    "{% if true %}",
    "{% endif %}",
    "{% for x in n %}{% endif %}",
    "{% include 'other' %}",
    "{# unclosed",
    "{% raw %} a",
    "{{ }}",
    "{% if false %}{{ s | nonsense }}{% endif %}fine",
]


def case(source: str) -> dict[str, str]:
    try:
        return {"template": source, "text": _compile_jinja_template(source).render(VARIABLES)}
    except Exception:
        return {"template": source}


sources = ["{{ " + line + " }}" for line in EXPRESSIONS.strip().split("\n")] + TEMPLATES
lines = ",\n".join(json.dumps(case(source), ensure_ascii=False) for source in sources)
target = Path(__file__).parent.parent / "fixtures" / "jinja.json"
target.write_text(f'{{"variables": {json.dumps(VARIABLES)}, "cases": [\n{lines}\n]}}\n')
