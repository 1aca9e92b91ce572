# The wording of the `handbook` pack. All of it is model-written, and the company is invented.
# A topic is said in two ways; a passage takes one and its question either.
sites: [Oslo, Lisbon, Denver, Nairobi, Osaka, Dublin, Toronto, Madrid, Perth, Vienna, Austin, Leeds, Geneva, Lima, Seoul, Prague]

asides:
  - Ask the front desk if anything is unclear.
  - This rule is reviewed every spring.
  - The site manager handles questions.
  - It does not depend on your grade.
  - Details are on the intranet.
  - Older notices on this no longer apply.

kinds:
  permission:
    questions:
      - Can staff in {site} {topic}?
      - May {site} employees {topic}?
      - Are people at the {site} office allowed to {topic}?
      - Is it OK to {topic} in {site}?
    "yes":
      - Staff in {site} may {topic}.
      - At the {site} office, employees are welcome to {topic}.
      - Anyone based in {site} is free to {topic}.
      - The {site} site allows its people to {topic}.
      - Employees can {topic} in {site}, with no approval needed.
      - No rule in {site} stops staff who want to {topic}.
      - The ban in {site} was lifted, so staff can again {topic}.
      - Managers in {site} do not mind when people {topic}.
    "no":
      - Staff in {site} may not {topic}.
      - At the {site} office, employees must never {topic}.
      - Nobody based in {site} is allowed to {topic}.
      - The {site} site forbids its people to {topic}.
      - It is against the rules to {topic} in {site}.
      - Staff in {site} could once {topic}, but that has ended.
      - Requests to {topic} are refused in {site}.
      - Employees in {site} who {topic} will be disciplined.
    topics:
      - [bring a dog to work, keep a dog at work]
      - [work remotely on Fridays, spend Fridays working remotely]
      - [expense taxi rides, claim for taxi rides]
      - [book business class flights, take flights in business class]
      - [carry over unused leave, save unused leave for next year]
      - [install personal software, run software of a personal kind]
      - [smoke on the roof terrace, use the roof terrace to smoke]
      - [accept gifts from suppliers, keep a supplier's gifts]
      - [borrow the company van, take the company van home]
      - [wear shorts in summer, come in shorts during summer]
      - [swap shifts with a colleague, trade shifts between colleagues]
      - [take an unpaid sabbatical, go on sabbatical unpaid]
      - [eat lunch at their desks, have a desk lunch]
      - [charge an electric scooter indoors, plug in an electric scooter]
      - [invite children to the summer party, take children along to the party]
      - [hold a second job, take on a second job]
      - [record video meetings, make a recording of a video meeting]
      - [receive private parcels, have private parcels delivered]
      - [use the laser cutter, operate the laser cutter]
      - [stay in the building overnight, remain overnight in the building]
      - [speak to journalists, give interviews to journalists]
      - [buy their old laptop, keep an old laptop by buying it]
      - [play music through speakers, use speakers for music]
      - [serve alcohol at team events, offer alcohol during team events]
      - [photograph the prototypes, take photographs of prototypes]
      - [ask for a salary advance, draw salary in advance]
      - [rent a car on trips, use a rented car when on a trip]
      - [light candles in meeting rooms, burn candles in a meeting room]
      - [volunteer during paid hours, spend paid hours volunteering]
      - [keep airline loyalty points, collect airline points for themselves]
      - [use a portable heater, run a portable heater]
      - [publish open source code, release code as open source]
  duty:
    questions:
      - Must staff in {site} {topic}?
      - Do {site} employees have to {topic}?
      - Are people at the {site} office required to {topic}?
      - Is it compulsory to {topic} in {site}?
    "yes":
      - Staff in {site} must {topic}.
      - At the {site} office, employees are required to {topic}.
      - Everyone based in {site} has to {topic}.
      - The {site} site expects all its people to {topic}.
      - It is mandatory to {topic} in {site}, with no exceptions.
      - No one in {site} is excused from the duty to {topic}.
      - Employees in {site} should never forget to {topic}.
      - Failing to {topic} breaks the rules in {site}.
    "no":
      - Staff in {site} need not {topic}.
      - At the {site} office, employees are not required to {topic}.
      - Nobody based in {site} has to {topic}.
      - The {site} site no longer asks its people to {topic}.
      - It is optional to {topic} in {site}.
      - Staff in {site} are exempt from the duty to {topic}.
      - Employees in {site} can choose whether to {topic}.
      - The requirement to {topic} was dropped in {site}.
    topics:
      - [wear a visible badge, keep a badge visible]
      - [submit weekly timesheets, fill in a timesheet weekly]
      - [attend the fire drill, join each fire drill]
      - [keep paper receipts, hold on to receipts on paper]
      - [sign visitors in, have every visitor sign in]
      - [change passwords monthly, pick a new password monthly]
      - [wear safety goggles, put on goggles for safety]
      - [join the on-call rota, take turns on the on-call rota]
      - [give a doctor's note when sick, get a doctor's note for sick days]
      - [clear their desks each night, leave a clear desk at night]
      - [finish ethics training, complete the ethics course]
      - [encrypt memory sticks, use encrypted memory sticks]
      - [reserve a parking space, make a parking reservation]
      - [shred printed contracts, put printed contracts in the shredder]
      - [declare share dealings, report any dealing in shares]
      - [pass a background check, undergo a background check]
      - [write quarterly goals, set goals quarterly]
      - [wash their own mugs, do the washing of mugs]
      - [get three price quotes, compare three quotes on price]
      - [attend an exit interview, sit for an exit interview]
      - [mentor an apprentice, act as mentor to apprentices]
      - [sort their recycling, separate waste for recycling]
      - [name an emergency contact, list a contact for emergencies]
      - [clock out for breaks, use the clock when taking breaks]
  provision:
    questions:
      - Does the {site} office offer {topic}?
      - Do staff in {site} get {topic}?
      - Can {site} employees count on {topic}?
      - Does the company provide {topic} in {site}?
    "yes":
      - The {site} office provides {topic}.
      - Staff in {site} have access to {topic}.
      - Everyone based in {site} is entitled to {topic}.
      - In {site}, the company pays for {topic}.
      - Benefits in {site} include {topic}, at no cost.
      - No one in {site} has to go without {topic}.
      - Employees in {site} are never charged for {topic}.
      - The {site} site has brought back {topic}.
    "no":
      - The {site} office does not provide {topic}.
      - Staff in {site} have no access to {topic}.
      - Nobody based in {site} is entitled to {topic}.
      - In {site}, the company has stopped offering {topic}.
      - Benefits in {site} exclude {topic}.
      - The {site} site lacks {topic}.
      - Employees in {site} must do without {topic}.
      - Plans to offer {topic} in {site} were cancelled.
    topics:
      - [a gym membership, membership of a gym]
      - [dental insurance, insurance for dental care]
      - [a hot breakfast, hot food at breakfast]
      - [secure bicycle storage, storage for bicycles]
      - [language lessons, lessons in a foreign language]
      - [a shuttle bus, a bus shuttle to the station]
      - [standing desks, desks for standing work]
      - [daytime childcare, childcare during the daytime]
      - [annual flu shots, a yearly flu shot]
      - [a relocation allowance, an allowance for relocation]
      - [a mobile phone plan, a plan for mobile phones]
      - [private counselling sessions, sessions of counselling]
      - [a book budget, a budget for books]
      - [eye tests, regular tests of the eyes]
      - [showers and towels, towels for the showers]
      - [a quiet prayer room, a room for quiet prayer]
      - [legal advice, advice on legal matters]
      - [a pension top-up, a top-up to the pension]
      - [noise-cancelling headphones, headphones that cancel noise]
      - [a uniform laundry service, laundry for uniforms]
      - [conference tickets, tickets to a conference]
      - [home broadband, broadband at home]
      - [fresh fruit baskets, baskets of fresh fruit]
      - [evening yoga classes, yoga in the evening]
