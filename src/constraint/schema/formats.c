/* The values of `format`, as patterns. Each takes the usual forms of its RFC, and no invalid one.
 */
#include "constraint/schema/compiler.h"

#include "base/size.h"

#define HEX "[0-9a-fA-F]"

#define YEAR "(?:[1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define FOURTH "(?:0[48]|[2468][048]|[13579][26])"
#define DAY_OF_ANY_YEAR                                                              \
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[" \
    "13578]|1[02])-31)"
#define DATE "(?:" YEAR "-" DAY_OF_ANY_YEAR "|(?:\\d\\d" FOURTH "|" FOURTH "00)-02-29)"
#define CLOCK "(?:[01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(?:\\.\\d{1,9})?(?:[Zz]|[+-]" CLOCK ")"
#define HOURS "T(?:\\d+H(?:\\d+M(?:\\d+S)?)?|\\d+M(?:\\d+S)?|\\d+S)"
#define DURATION \
    "P(?:(?:\\d+Y(?:\\d+M(?:\\d+D)?)?|\\d+M(?:\\d+D)?|\\d+D)(?:" HOURS ")?|" HOURS "|\\d+W)"

#define OCTET "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(?:\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
#define GROUPS(count) "(?:" GROUP ":){" #count "}"
#define UP_TO(count) "(?:" GROUP "(?::" GROUP "){0," #count "})?::"
#define IPV6                                                                                      \
    "(?:(?:" GROUPS(6) "|::" GROUPS(5) "|" UP_TO(0) GROUPS(4) "|" UP_TO(1) GROUPS(3) "|" UP_TO(2) \
        GROUPS(2) "|" UP_TO(3) GROUPS(1) "|" UP_TO(4) ")(?:" GROUP ":" GROUP "|" IPV4             \
                                                      ")|" UP_TO(5) GROUP "|" UP_TO(6) ")"

#define LABEL "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
#define HOSTNAME "(?=.{1,253}$)" LABEL "(?:\\." LABEL ")*"
#define DOMAIN_PART "[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
#define ATOM "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
#define EMAIL ATOM "(?:\\." ATOM ")*@" DOMAIN_PART "(?:\\." DOMAIN_PART ")+"

#define URI_CHARACTER(more) "(?:[\\w.~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define AUTHORITY \
    "//(?:" URI_CHARACTER(":") "*@)?(?:\\[" IPV6 "\\]|" URI_CHARACTER("") "*)(?::\\d*)?"
#define SEGMENTS "(?:/" URI_CHARACTER(":@/") "*)?"
#define URI_END "(?:\\?" URI_CHARACTER(":@/?") "*)?(?:#" URI_CHARACTER(":@/?") "*)?"
#define SCHEME "[a-zA-Z][a-zA-Z0-9+.-]*:"
#define PATH "(?:" URI_CHARACTER(":@") URI_CHARACTER(":@/") "*)?"
#define URI SCHEME "(?:" AUTHORITY SEGMENTS "|/?" PATH ")" URI_END
#define URI_REFERENCE                                                     \
    "(?:(?:" SCHEME ")?(?:" AUTHORITY SEGMENTS "|/" PATH ")|" SCHEME PATH \
    "|(?:" URI_CHARACTER("@") "+" SEGMENTS ")?)" URI_END

#define UUID(version, variant) \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define POINTER "(?:/(?:[^~]|~[01])*)?"
#define BASE64(letter) "(?:" letter "{4})*(?:" letter "{2}==|" letter "{3}=)?"
#define WHOLE(pattern) "^" pattern "$"

static const struct {
    const char *names; /* with a space before and after each */
    const char *pattern;
} formats[] = {
    {" date ", WHOLE(DATE)},
    {" time ", WHOLE(TIME)},
    {" date-time ", WHOLE(DATE "[Tt]" TIME)},
    {" duration ", WHOLE(DURATION)},
    {" email idn-email ", WHOLE(EMAIL)},
    {" hostname idn-hostname ", WHOLE(HOSTNAME)},
    {" ipv4 ", WHOLE(IPV4)},
    {" ipv6 ", WHOLE(IPV6)},
    {" ipvanyaddress ", WHOLE("(?:" IPV4 "|" IPV6 ")")},
    {" uri iri url ", WHOLE(URI)},
    {" uri-reference iri-reference ", WHOLE(URI_REFERENCE)},
    {" uuid guid ", WHOLE(UUID(HEX, HEX))},
    {" uuid1 ", WHOLE(UUID("1", "[89abAB]"))},
    {" uuid3 ", WHOLE(UUID("3", "[89abAB]"))},
    {" uuid4 ", WHOLE(UUID("4", "[89abAB]"))},
    {" uuid5 ", WHOLE(UUID("5", "[89abAB]"))},
    {" json-pointer ", WHOLE(POINTER)},
    {" relative-json-pointer ", WHOLE("(?:0|[1-9]\\d*)(?:#|" POINTER ")")},
    {" byte base64 ", WHOLE(BASE64("[a-zA-Z0-9+/]"))},
    {" base64url ", WHOLE(BASE64("[\\w-]"))},
    {" binary password path file-path directory-path ", ""}, // every string has these
};

const char *format_pattern(span name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        for (const char *word = formats[i].names + 1; *word; word += strcspn(word, " ") + 1)
            if (span_equal(name, (span){word, strcspn(word, " ")})) return formats[i].pattern;
    }
    return NULL;
}
