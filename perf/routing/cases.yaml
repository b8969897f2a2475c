# Model-labelled: a language model wrote the skills, the queries and which skill each query means.
# Each skill has two queries in each language. `cases.py` puts one of the two in each half.
skills:
  # Described in Chinese.
  quality_check:
    name: 产品质检
    description: 根据产线照片检测产品表面的划痕、裂纹等缺陷，判定是否合格
    tags: [制造, 质量]
    zh: [看看这批零件外观有没有瑕疵, 这张照片里的手机壳有划痕吗，能不能出厂]
    en: [inspect these parts for scratches and cracks, is this unit good enough to leave the factory]
  defect_root_cause:
    name: 缺陷根因分析
    description: 结合工艺参数和批次记录，分析不良率上升的原因
    tags: [制造, 质量]
    zh: [为什么三号线这周次品突然变多了, 查一下不良品是哪道工艺造成的]
    en: [why did our reject rate go up this week, trace the bad batch back to the process step that caused it]
  predictive_maintenance:
    name: 设备预测性维护
    description: 根据振动和温度传感器数据预测设备故障，建议保养时间
    tags: [制造, 设备]
    zh: [这台电机抖得厉害，还能撑多久, 冲压机下次什么时候该保养]
    en: [when is this pump likely to break down, the bearing is running hot and vibrating so should we service it]
  production_schedule:
    name: 生产排程
    description: 按订单交期和产能为各条产线安排生产计划
    tags: [制造, 计划]
    zh: [把下周的工单排到三条产线上, 插了一个急单，车间先做哪个后做哪个]
    en: [plan next week's jobs across the assembly lines, fit a rush order into the factory's capacity]
  inventory_lookup:
    name: 库存查询
    description: 查询商品在各仓库的现有库存数量
    tags: [供应链, 仓储]
    zh: [上海仓还剩多少件A100, 这个型号现在有没有现货]
    en: [how many units are left in the Shanghai warehouse, do we have this item in stock]
  restock_planning:
    name: 补货建议
    description: 根据销量预测和安全库存，计算需要采购的数量和时间
    tags: [供应链, 采购]
    zh: [双十一之前应该再进多少货, 哪些商品快卖完了需要补货]
    en: [how much should we reorder before the holidays, work out what to buy so that we do not run out]
  shipment_tracking:
    name: 物流跟踪
    description: 按运单号查询包裹的当前位置和预计送达时间
    tags: [供应链, 物流]
    zh: [我的快递到哪儿了, 单号SF1234的包裹哪天能送到]
    en: [where is my parcel right now, when will waybill SF1234 arrive]
  delivery_routing:
    name: 配送路线规划
    description: 为多辆货车规划途经多个收货点的最短配送路线
    tags: [供应链, 物流]
    zh: [今天有四十个点要送，司机怎么走最省油, 给五辆车安排送货顺序]
    en: [find the shortest way for our vans to visit all the drops, in what order should the driver make today's stops]
  credit_scoring:
    name: 信用评分
    description: 根据征信记录和收入评估借款人的违约风险，给出信用分
    tags: [金融, 风控]
    zh: [这个申请人还不上钱的可能性有多大, 给这位客户的信用打个分]
    en: [how likely is this borrower to default, rate the applicant's creditworthiness]
  fraud_detection:
    name: 交易反欺诈
    description: 实时识别盗刷、套现等可疑的支付交易
    tags: [金融, 风控]
    zh: [这笔半夜的境外消费是不是卡被盗了, 判断这笔付款有没有欺诈嫌疑]
    en: [was this purchase made with a stolen card, flag payments that look fraudulent]
  loan_repayment:
    name: 还款计划计算
    description: 按贷款金额、利率和期限计算每月还款额与总利息
    tags: [金融, 贷款]
    zh: [借一百万三十年，月供是多少, 等额本息一共要付多少利息]
    en: [what is the monthly instalment on a 30 year mortgage, how much interest will I pay over the life of the loan]
  invoice_extraction:
    name: 发票识别
    description: 从发票图片中提取发票号码、金额、税额和开票日期
    tags: [财务, 票据]
    zh: [把这张增值税专票上的信息读出来, 扫描件里的发票金额是多少，帮我录入]
    en: [read the total and the tax off this scanned invoice, pull the number and date from a photo of a bill]
  expense_audit:
    name: 报销审核
    description: 检查员工报销单是否符合公司的差旅和费用制度
    tags: [财务, 合规]
    zh: [小王出差住的酒店超标了吗，能报吗, 审一下这几张报销申请]
    en: [does this employee's claim follow our travel policy, approve or reject these expense reports]
  tax_calculation:
    name: 个税计算
    description: 根据工资和专项附加扣除计算应缴的个人所得税
    tags: [财务, 税务]
    zh: [月薪两万要交多少税, 算一下年终奖扣完个税到手多少]
    en: [how much income tax is due on this salary, work out my take-home pay after deductions]
  contract_review:
    name: 合同审查
    description: 找出合同中对我方不利的条款和法律风险，提出修改意见
    tags: [法务, 合同]
    zh: [供应商发来的协议有没有坑, 看看这份合同的违约条款对我们是否不利]
    en: [are there risky clauses in this agreement, look over the supplier's terms before we sign]
  contract_drafting:
    name: 合同起草
    description: 根据双方信息和交易条件生成合同初稿
    tags: [法务, 合同]
    zh: [帮我拟一份房屋租赁协议, 按这些条件写一份采购合同]
    en: [write up a new non-disclosure agreement for us, prepare a first version of a sales contract]
  resume_screening:
    name: 简历筛选
    description: 按岗位要求给候选人简历打分并排序
    tags: [人事, 招聘]
    zh: [这两百个应聘者里谁最适合后端岗位, 从这堆简历里挑出前十名]
    en: [shortlist the best applicants for the backend role, rank these CVs against the job requirements]
  interview_scheduling:
    name: 面试安排
    description: 协调候选人和面试官的时间，发出面试邀请
    tags: [人事, 招聘]
    zh: [约这位应聘者下周来二面, 给候选人和技术主管定个面试时间]
    en: [set up a second round with the candidate next week, invite the applicant to meet the hiring panel]
  leave_request:
    name: 请假办理
    description: 提交年假、病假申请，查询剩余假期天数
    tags: [人事, 考勤]
    zh: [我下周一想休息一天, 今年的年假还剩几天]
    en: [I need Friday off because I am ill, how many vacation days do I have left]
  refund_processing:
    name: 退款处理
    description: 受理顾客的退货申请，把货款退回原支付账户
    tags: [客服, 售后]
    zh: [衣服不合适，我想退了把钱拿回来, 给订单8891办理退款]
    en: [I want to send this back and get my money back, refund order 8891 to the customer's card]
  complaint_triage:
    name: 投诉分派
    description: 判断客户投诉的类别和紧急程度，转给对应的部门
    tags: [客服, 工单]
    zh: [这位顾客很生气，该交给哪个团队跟进, 把今天收到的投诉按轻重缓急分一下]
    en: [which department should handle this angry customer, sort incoming complaints by urgency]
  symptom_triage:
    name: 智能导诊
    description: 根据患者描述的症状推荐就诊科室
    tags: [医疗, 门诊]
    zh: [头晕恶心三天了应该挂什么科, 孩子发烧咳嗽该看哪个医生]
    en: [which kind of doctor should I see for chest pain, I have a rash and a fever so which clinic do I go to]
  drug_interaction:
    name: 用药审核
    description: 检查处方中药物之间的相互作用和剂量是否安全
    tags: [医疗, 药品]
    zh: [阿司匹林和华法林能一起吃吗, 这张处方的用量有没有超]
    en: [is it safe to take ibuprofen with warfarin, check the doses on this prescription]
  weather_forecast:
    name: 天气预报
    description: 查询城市未来几天的气温、降水和风力
    tags: [生活, 天气]
    zh: [明天杭州出门要带伞吗, 北京这周末多少度，会下雨吗]
    en: [will it rain in Hangzhou tomorrow, what is the weather like this weekend]

  # Described in English.
  translate_text:
    name: Translator
    description: Translates documents and messages from one language into another
    tags: [language, text]
    zh: [把这段话翻成日语, 这封德文邮件用中文怎么说]
    en: [put this paragraph into French, I need a Spanish translation of the manual]
  proofread_text:
    name: Proofreader
    description: Corrects spelling, grammar and punctuation in a piece of writing
    tags: [language, text]
    zh: [帮我改改这篇文章的错别字和病句, 检查一下这段英文有没有语法错误]
    en: [fix the typos in my essay, is this sentence grammatically correct]
  summarize_document:
    name: Document summariser
    description: Condenses a long report or article into its key points
    tags: [language, text]
    zh: [这份报告太长了，给我说说重点, 给这篇论文写个摘要]
    en: [give me the gist of this 40 page paper, boil these articles down to three bullet points]
  meeting_minutes:
    name: Meeting minutes
    description: Turns a meeting transcript into decisions and action items with owners
    tags: [office, meetings]
    zh: [整理一下今天例会的纪要和待办, 刚才会上定了哪些事，分别由谁负责]
    en: [what did we agree on the call and who does what, write up the notes and actions from today's meeting]
  transcribe_audio:
    name: Speech to text
    description: Transcribes audio recordings into text with timestamps and speakers
    tags: [audio, text]
    zh: [把这段录音转成文字, 这个mp3里说了什么，逐字打出来]
    en: [type out what is said in this voicemail, I need a transcript of the podcast recording]
  synthesize_speech:
    name: Text to speech
    description: Reads text aloud in a natural voice and returns an audio file
    tags: [audio, text]
    zh: [把这篇稿子念出来生成语音, 给这段解说词配个女声]
    en: [make a voice-over from this script, read this chapter out loud for me]
  book_meeting_room:
    name: Room booking
    description: Finds and reserves a free meeting room for a given time and number of people
    tags: [office, meetings]
    zh: [订一间下午三点能坐十个人的会议室, 明早还有空的地方可以开会吗]
    en: [get us a conference room for ten at three o'clock, is there anywhere free for the team to meet tomorrow]
  book_flight:
    name: Flight booking
    description: Searches airline fares and books plane tickets between two cities
    tags: [travel, booking]
    zh: [买一张周五去深圳的机票, 下周飞伦敦最便宜的航班是哪个]
    en: [I need to fly to Berlin on Monday, find the cheapest flights from Paris to Rome]
  book_hotel:
    name: Hotel booking
    description: Finds and reserves hotel rooms by city, dates and budget
    tags: [travel, booking]
    zh: [在成都找个住两晚的地方, 预订一间五百元以内的酒店]
    en: [I need somewhere to stay in Tokyo for two nights, reserve a double room at a hotel near the airport]
  currency_conversion:
    name: Currency converter
    description: Converts an amount between currencies at the current exchange rate
    tags: [finance, travel]
    zh: [一百美元能换多少人民币, 今天欧元兑日元的汇率是多少]
    en: [how much is 250 dollars in euros, what is today's rate for exchanging pounds to yen]
  code_review:
    name: Code reviewer
    description: Reviews a pull request for bugs, style problems and unclear code
    tags: [engineering, code]
    zh: [帮我看看这次提交的代码有没有问题, 合并之前评审一下这个PR]
    en: [look over my diff before I merge it, any bugs in this pull request]
  generate_unit_tests:
    name: Test writer
    description: Writes unit tests for a function or module to raise code coverage
    tags: [engineering, code]
    zh: [给这个函数补几个单元测试, 这个模块覆盖率太低，写点pytest用例]
    en: [add pytest cases for this class, this module is untested so please cover its edge cases]
  dependency_audit:
    name: Dependency audit
    description: Scans a project's third-party packages for known security vulnerabilities
    tags: [engineering, security]
    zh: [我们用的开源库有没有已知漏洞, 检查项目依赖是否受最新CVE影响]
    en: [are any of our npm libraries affected by a CVE, check the lockfile for vulnerable dependencies]
  write_sql:
    name: SQL writer
    description: Writes a SQL query that answers a question about the data in a database
    tags: [data, sql]
    zh: [写条SQL查出上个月下单最多的用户, 怎么从订单表里查出每个地区的总额]
    en: [give me a select statement for the top ten customers, how do I get last month's signups out of the users table]
  optimize_sql:
    name: SQL tuner
    description: Explains why a SQL query is slow and suggests indexes or rewrites
    tags: [data, sql]
    zh: [这条SQL跑了三十秒，怎么能快点, 这个慢查询该加什么索引]
    en: [this join takes forever so speed it up, which index would make this query faster]
  draw_chart:
    name: Chart maker
    description: Draws bar, line and pie charts from a table of numbers
    tags: [data, visualisation]
    zh: [把这些销售数据画成柱状图, 做一张各部门占比的饼图]
    en: [plot revenue by month, turn this spreadsheet into a line graph]
  sales_forecast:
    name: Sales forecast
    description: Predicts future sales from past figures, seasonality and promotions
    tags: [data, planning]
    zh: [估计一下下个季度能卖多少, 根据往年数据预测明年的销售额]
    en: [how much will we sell next quarter, project December revenue from the last three years]
  log_analysis:
    name: Log analyser
    description: Searches server logs for errors and finds the cause of an outage
    tags: [operations, incidents]
    zh: [昨晚服务为什么挂了, 翻一下日志看看500报错是哪来的]
    en: [why did the site go down last night, dig through the logs for the source of these 500s]
  reset_password:
    name: Account recovery
    description: Resets a forgotten password and unlocks a locked user account
    tags: [operations, helpdesk]
    zh: [我忘了密码登不上去了, 输错太多次，账号被锁了]
    en: [I cannot sign in and do not remember my login, unlock Maria's account]
  sentiment_analysis:
    name: Sentiment analysis
    description: Classifies customer reviews and comments as positive, negative or neutral
    tags: [marketing, text]
    zh: [这些评论是好评多还是差评多, 分析一下网友对新品的态度是正面还是负面]
    en: [do people like the new model judging by their posts, label each review as positive or negative]
  marketing_copy:
    name: Copywriter
    description: Writes slogans, adverts and product descriptions for marketing campaigns
    tags: [marketing, text]
    zh: [给新款咖啡想几句广告语, 写一段吸引人的商品推广文案]
    en: [come up with a catchy tagline for our coffee, write an ad for the spring campaign]
  generate_image:
    name: Image generator
    description: Creates a picture or illustration from a written description
    tags: [image, design]
    zh: [画一只在月球上的猫, 生成一张赛博朋克风格的插画]
    en: [draw a cat sitting on the moon, make me an illustration of a lighthouse at dusk]
  remove_background:
    name: Background remover
    description: Cuts the subject out of a photo and makes the background transparent
    tags: [image, design]
    zh: [帮我把这张照片里的人抠出来, 商品图去掉背景]
    en: [isolate the shoe in this picture and drop everything behind it, I want this portrait with a transparent background]
  redact_personal_data:
    name: Redaction
    description: Masks names, phone numbers and other personal data in a document
    tags: [privacy, text]
    zh: [把文件里的姓名和手机号打码, 这份数据发出去之前先做脱敏]
    en: [anonymise these records before we share them, hide the customers' phone numbers in this file]

# No skill serves these. Half of them share words or a field with one that exists.
unserved:
  zh:
    - 红烧肉怎么做才好吃
    - 讲个笑话听听
    - 把客厅的灯关掉
    - 昨晚的球赛谁赢了
    - 放一首周杰伦的歌
    - 我家的狗总是乱叫怎么训练
    - 证明根号二是无理数
    - 唐朝是哪一年灭亡的
    - 买一张去南京的高铁票
    - 帮我开一张发票
    - 现在该买哪只股票
    - 给新员工发一台笔记本电脑
    - 把数据库备份到另一个机房
    - 把这段视频剪成三十秒
    - 帮我注册一个商标
    - 给仓库的叉车买保险
  en:
    - how long should I boil an egg
    - tell me a bedtime story
    - set an alarm for six
    - who won the world cup in 2010
    - play some jazz
    - what should I plant in a shady garden
    - solve this quadratic equation
    - how far away is Jupiter
    - book a table for four at an Italian restaurant
    - rent a car at the airport
    - deploy the new release to production
    - transfer 500 dollars to my landlord
    - create a user account for the new intern
    - compress this photo to under one megabyte
    - cancel my gym contract
    - order lunch for the meeting
