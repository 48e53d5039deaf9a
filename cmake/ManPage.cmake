# Writes the man page `page` from the help of the command `loquo`, so that the two can't differ.

# The command's output as literal roff text.
function(ask result)
  execute_process(COMMAND ${loquo} ${ARGN} OUTPUT_VARIABLE text OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

ask(version --version)
ask(overview --help)
string(REGEX MATCHALL "\n  [a-z]+ " names "${overview}")

set(commands "")
foreach(name IN LISTS names)
  string(STRIP "${name}" name)
  ask(help ${name} --help)
  # Let the reader's terminal wrap each option's description.
  string(REGEX REPLACE "\n     +" " " help "${help}")
  string(REGEX REPLACE "\n  (\\\\-([^ \n]| [^ \n])*)  +" "\n.TP\n\\\\fB\\1\\\\fR\n" help "${help}")
  string(REGEX REPLACE "\n\n([^\n]*):\n" "\n.PP\n\\\\fI\\1\\\\fR\n" help "${help}")
  string(REGEX REPLACE "\n+(Usage|Example): +" "\n.TP\n\\1:\n" help "${help}")
  string(APPEND commands ".SS ${name}\n${help}\n")
endforeach()

file(READ ${CMAKE_CURRENT_LIST_DIR}/../cli/loquo.1.in template)
string(CONFIGURE "${template}" text @ONLY)
file(WRITE ${page} "${text}")
