title: Resource control
description: Bring a tank to its target level before the battery runs out.
instructions: Bring the level to the target. Pumping adds 2 and uses 1 charge; draining takes 1 away.
state: {level: 0, target: 5, charge: 2}
observation: "Level {level}, target {target}, charge {charge}."
actions:
  - {name: pump, when: charge > 0, effects: {level: level + 2, charge: charge - 1}, reward: -0.02}
  - {name: drain, when: level > 0, effects: {level: level - 1}, reward: -0.02}
  - {name: recharge, when: charge == 0, effects: {charge: 2}, reward: -0.05}
endings:
  - {when: level == target, success: true, says: The level is right.}
  - {when: level > 10, success: false, reward: -0.5, says: The tank has overflowed.}
invalid_penalty: 0.1
max_steps: 8
vary:
  level: [0, 1, 2, 3, 4, 5, 6, 7, 8]
  target: [2, 3, 4, 5, 6, 7, 8, 9]
  charge: [0, 1, 2, 3]
