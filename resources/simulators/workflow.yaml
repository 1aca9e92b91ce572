title: Tool workflow
description: Take a refund request through its checks, in order.
instructions: Look the order up, and verify a new customer. Then refund a damaged item, and decline any other.
state: {item: lamp, customer: new, condition: damaged, found: false, outcome: open}
observation: "Item: {item}. Customer: {customer}. Order: {condition if found else 'not looked up'}."
actions:
  - {name: look up, when: not found, effects: {found: true}, reward: -0.02}
  - {name: verify, when: found and customer == 'new', effects: {customer: "'verified'"}, reward: -0.02}
  - {name: refund, when: found and customer != 'new', effects: {outcome: "'refunded'"}}
  - {name: decline, when: found and customer != 'new', effects: {outcome: "'declined'"}}
endings:
  - {when: outcome == ('refunded' if condition == 'damaged' else 'declined'), success: true, says: That was right.}
  - {when: outcome != 'open', success: false, says: That was the wrong decision.}
invalid_penalty: 0.1
max_steps: 5
vary:
  customer: [new, regular]
  condition: [damaged, intact]
  item: [lamp, kettle, chair, rug, mirror, clock, vase, radio, desk, fan, heater, toaster, blender, camera, printer,
    monitor, keyboard, backpack, tent, helmet, jacket, boots, guitar, drum, puzzle, kite, ladder, drill, hose, pillow,
    blanket, curtain, bowl, pan, scale, torch, wallet, watch, bicycle, stool, shelf, basket, easel, globe, iron,
    microscope, sofa, speaker, teapot, umbrella]
