title: Navigation
description: Walk across a grid to a flag.
instructions: Walk to the flag. North raises your row, and east raises your column.
state: {row: 0, column: 0, flag_row: 0, flag_column: 0}
observation: "You: row {row}, column {column}. Flag: row {flag_row}, column {flag_column}."
actions:
  - {name: north, when: row < 3, effects: {row: row + 1}, reward: -0.02}
  - {name: south, when: row > 0, effects: {row: row - 1}, reward: -0.02}
  - {name: east, when: column < 3, effects: {column: column + 1}, reward: -0.02}
  - {name: west, when: column > 0, effects: {column: column - 1}, reward: -0.02}
endings:
  - {when: row == flag_row and column == flag_column, success: true, says: You have reached it.}
invalid_penalty: 0.1
max_steps: 7
vary:
  row: [0, 1, 2, 3]
  column: [0, 1, 2, 3]
  flag_row: [0, 1, 2, 3]
  flag_column: [0, 1, 2, 3]
